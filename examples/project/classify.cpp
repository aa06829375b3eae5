// Prints the best class of a photo.

#include <foveal/foveal.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: classify MODEL PHOTO\n";
    return 2;
  }
  try {
    const foveal::Model model = foveal::load(argv[1]);
    std::cout << model.predict({argv[2]}, 1)[0][0].label << '\n';
  } catch (const foveal::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
