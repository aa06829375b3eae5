#pragma once

// What the parts of the module foveal._core share. That module is private: the names, defaults and types that
// users see are in the package around it.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <initializer_list>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "core/coded_check.h"
#include "foveal/download.h"
#include "foveal/input.h"
#include "foveal/tensor.h"
#include "gil.h"

namespace foveal {
struct Prediction;
struct TrainOptions;
}  // namespace foveal

namespace foveal::python {

namespace nb = nanobind;

void bind_explain(nb::module_& core);
void bind_layers(nb::module_& core);
void bind_model(nb::module_& core);
void bind_training(nb::module_& core);
void bind_values(nb::module_& core);

using Floats = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;

/// Uses the array's memory, which must outlive the tensor and is not to be written to.
Tensor view_of(const Floats& array);
/// The NumPy array shares the tensor's memory, and keeps it alive.
nb::object array_of(Tensor tensor);

/// Each item is a path as a str, a file's contents as bytes, or samples [height, width, channels] of 8 or 16
/// bits. The list must outlive the result.
std::vector<Input> inputs_of(const nb::list& items);

/// Messages hold file names, which may be any bytes.
nb::str text_of(const std::string& bytes);
/// The bytes that the operating system knows a str by.
std::string bytes_of(nb::handle text);

/// The Python exception for one of the library's failures.
nb::object exception_of(std::errc code, const std::string& message);

nb::tuple tuple_of(const Prediction& prediction);

/// From the names of train_option_table() to values as text.
TrainOptions train_options_of(const nb::dict& options);

template <class T>
T choose(std::string_view what, std::string_view given,
         std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (name == given) return value;
    names += fmt::format("{}{}", names.empty() ? "" : "|", name);
  }
  fail(R"({} must be one of {}, not "{}")", what, names, given);
}

/// Lets other Python threads run meanwhile. Whatever may trace must run in here: a program holds its lock
/// while it waits for Python.
template <class Work>
auto without_gil(const Work& work) {
  const ReleasedGil released;
  return work();
}

/// Runs Python's signal handlers during a long call, which is how Ctrl-C is noticed.
class Signals {
 public:
  /// Throws what a handler raises. Any thread may call it, without the GIL, but Python runs handlers only on
  /// its own thread, which takes a share of every loop.
  void poll();

 private:
  using Clock = std::chrono::steady_clock;
  /// Taking the GIL from a busy thread costs 5 ms.
  static constexpr std::chrono::milliseconds kInterval{100};

  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point due_ = Clock::now() + kInterval;
};

/// Follows a run that goes on past the pictures that fail.
class Follower {
 public:
  /// Called without the GIL, after each picture. Also polls for signals.
  void note(const Input& input);
  /// The message of each failure.
  nb::list skipped() const;

 private:
  Signals signals_;
  std::vector<std::string> skipped_;
};

/// Calls `say` with a line about each large download. It must outlive the result.
DownloadProgress announce_downloads(nb::handle say);

}  // namespace foveal::python
