// explain_probe MODEL PHOTO PRECISION FOLDER [CLASS] writes an explanation's tensors there, as raw float32.

#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>

#include "foveal/explain.h"

int main(int argc, char** argv) try {
  using namespace foveal;
  if (argc < 5) return 2;
  const Model model = load(argv[1], {.precision = std::stoi(argv[3])});
  ExplainOptions options{.attention = true};
  if (argc > 5) options.target = find_class(model, argv[5]);
  const Explanation found = Explainer(model)(argv[2], options);
  for (const auto& [name, tensor] : {std::pair{"map", found.map},
                                     {"heads", found.heads},
                                     {"attention", found.attention},
                                     {"patches", found.patches},
                                     {"components", found.components}}) {
    std::ofstream(std::filesystem::path(argv[4]) / name, std::ios::binary)
        .write(reinterpret_cast<const char*>(tensor.data()),
               static_cast<std::streamsize>(tensor.values().size_bytes()));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
