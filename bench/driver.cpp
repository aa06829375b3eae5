// Runs a model or a layer on given values, for the benchmark and the accuracy checks. Arguments are
// KEY=VALUE:
//
//   model=NAME [gates=gct]     a checkpoint, or
//   config=FILE                an architecture with random weights, or
//   layer=KIND sizes=A,B,...   a layer and its constructor's arguments
//   weights=FOLDER             optional: raw floats for parameters, in files named after them
//   train=CLASSES              optional: each call is an optimiser step
//   shape=A,B,... precision=BITS threads=N
//   print=output|embedding     reads inputs of that shape until they end, and writes each result, or
//   print=time seconds=S       reads one input, and prints the median seconds per call, or
//   print=engine               prints the operands' format and the instruction set
//
// Inputs and results are raw floats on the standard streams.

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

#include "checkpoint/checkpoint.h"
#include "foveal/error.h"
#include "foveal/model.h"
#include "foveal/nn.h"
#include "foveal/nn/trainer.h"

namespace foveal {
namespace {

using Arguments = std::map<std::string, std::string>;
using Call = std::function<Tensor(const Tensor&)>;

const std::string& value_of(const Arguments& arguments, const std::string& key) {
  if (!arguments.contains(key)) throw Error("expected an argument " + key + "=VALUE");
  return arguments.at(key);
}

std::vector<Index> integers(const std::string& list) {
  std::vector<Index> values;
  std::istringstream stream(list);
  for (std::string item; std::getline(stream, item, ',');) values.push_back(std::stoll(item));
  return values;
}

/// False at the end of the stream.
bool read(std::istream& stream, Tensor& tensor) {
  stream.read(reinterpret_cast<char*>(tensor.data()), std::ssize(std::as_bytes(tensor.values())));
  if (!stream && stream.gcount() > 0) throw Error("too few values for " + to_string(tensor.shape()));
  return static_cast<bool>(stream);
}

void assign_weights(const nn::Module& module, const Arguments& arguments) {
  if (!arguments.contains("weights")) return;
  const auto list = module.parameters();
  std::map<std::string, Parameter> parameters(list.begin(), list.end());
  for (const auto& file : std::filesystem::directory_iterator(arguments.at("weights"))) {
    const auto found = parameters.find(file.path().filename());
    if (found == parameters.end()) throw Error(file.path().string() + " names no parameter");
    Tensor values = Tensor::uninitialized(found->second.shape());
    std::ifstream stream(file.path(), std::ios::binary);
    if (!read(stream, values)) throw Error("cannot read " + file.path().string());
    found->second.assign(values);
  }
}

std::shared_ptr<nn::Module> make_layer(const std::string& kind, const std::vector<Index>& n) {
  if (kind == "SqueezeExcitation") return std::make_shared<nn::SqueezeExcitation>(n.at(0));
  if (kind == "GatedChannelTransform") return std::make_shared<nn::GatedChannelTransform>(n.at(0));
  if (kind == "SelfAttention") return std::make_shared<nn::SelfAttention>(n.at(0), n.at(1), n.at(2), n.at(3));
  if (kind == "MultiHeadAttention")
    return std::make_shared<nn::MultiHeadAttention>(n.at(0), n.at(1), n.at(2));
  throw Error("unknown layer " + kind);
}

Call open_layer(const Arguments& arguments, const Options& options) {
  const auto layer = make_layer(value_of(arguments, "layer"), integers(value_of(arguments, "sizes")));
  assign_weights(*layer, arguments);
  return Program([layer](Value x) { return (*layer)(x); }, options);
}

/// As training_step() in runtimes/pytorch.py.
Call training_step(const Model& model, Index classes) {
  const auto trainer =
      std::make_shared<nn::Trainer>(*model.checkpoint().network, nn::TrainerSettings{}, model.options());
  return [model, trainer, classes](const Tensor& pixels) {
    Tensor targets = Tensor::filled({pixels.shape()[0], classes}, 0);
    for (Index row = 0; row < pixels.shape()[0]; ++row) targets.data()[row * classes] = 1;
    return trainer->step(pixels, targets, 1e-6F).output;
  };
}

Call open_model(const Arguments& arguments, const Options& options) {
  const nn::Gates gates = arguments.contains("gates") ? nn::Gates::gct : nn::Gates::none;
  Model model = arguments.contains("config")
                    ? load_config(arguments.at("config"), options)
                    : load(value_of(arguments, "model"), options, {.add_gates = gates});
  if (arguments.contains("train")) return training_step(model, std::stoll(arguments.at("train")));
  assign_weights(model.network(), arguments);
  if (value_of(arguments, "print") != "embedding") return model;
  return Program([model](Value pixels) { return model.network().embed(pixels, nn::Pool::native); }, options);
}

/// As median_seconds() in contender.py, which times the peers.
double median_seconds(const Call& call, const Tensor& input, double seconds) {
  using Clock = std::chrono::steady_clock;
  const auto since = [](auto start) { return std::chrono::duration<double>(Clock::now() - start).count(); };
  call(input);
  std::vector<double> times;
  const auto begin = Clock::now();
  do {
    const auto start = Clock::now();
    call(input);
    times.push_back(since(start));
  } while (since(begin) < seconds);
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

void run(const Arguments& arguments) {
  const Options options{.precision = std::stoi(value_of(arguments, "precision")),
                        .threads = std::stoi(value_of(arguments, "threads"))};
  const std::string& print = value_of(arguments, "print");
  if (print == "engine") {
    const Engine engine = describe_engine(options);
    std::cout << engine.operands << ' ' << engine.hardware << '\n';
    return;
  }
  const Call call = (arguments.contains("layer") ? open_layer : open_model)(arguments, options);
  Tensor input = Tensor::uninitialized(integers(value_of(arguments, "shape")));
  while (read(std::cin, input)) {
    if (print == "time") {
      std::cout << median_seconds(call, input, std::stod(value_of(arguments, "seconds"))) << '\n';
    } else {
      const Tensor output = call(input);
      std::cout.write(reinterpret_cast<const char*>(output.data()),
                      std::ssize(std::as_bytes(output.values())));
    }
  }
}

}  // namespace
}  // namespace foveal

int main(int count, char** words) try {
  foveal::Arguments arguments;
  for (const std::string word : std::span(words + 1, count - 1)) {
    arguments[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  foveal::run(arguments);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "bench_driver: " << error.what() << '\n';
  return 1;
}
