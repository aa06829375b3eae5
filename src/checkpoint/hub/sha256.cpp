#include "checkpoint/hub/sha256.h"

#include <openssl/evp.h>

#include <array>
#include <fstream>
#include <memory>
#include <vector>

#include "core/check.h"

namespace foveal::hub {

std::string sha256_of(const std::filesystem::path& file) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  check(context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1, "OpenSSL offers no SHA-256");
  std::ifstream stream(file, std::ios::binary);
  std::vector<char> block(1 << 18);
  while (stream) {
    stream.read(block.data(), std::ssize(block));
    EVP_DigestUpdate(context.get(), block.data(), stream.gcount());
  }
  check(stream.eof(), "could not read {}", file.string());

  std::array<unsigned char, 32> digest{};
  EVP_DigestFinal_ex(context.get(), digest.data(), nullptr);
  std::string text;
  for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace foveal::hub
