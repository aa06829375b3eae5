// image_probe PIPELINE FILE... writes each file's normalised tensor to standard output, as raw float32.

#include <iostream>

#include "cases.h"
#include "foveal/image.h"

int main(int argc, char** argv) try {
  const foveal::Preprocessing preprocessing = foveal::test::read_pipeline(nlohmann::json::parse(argv[1]));
  std::vector<float> chw = foveal::test::room_for(preprocessing);
  for (int i = 2; i < argc; ++i) {
    foveal::preprocess_file(argv[i], preprocessing, chw);
    std::cout.write(reinterpret_cast<const char*>(chw.data()), chw.size() * sizeof(float));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
