#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <system_error>
#include <utility>

#include "core/coded_check.h"
#include "core/file.h"
#include "foveal/explain.h"
#include "image/encode.h"
#include "tasks/explain/page.h"
#include "train/report_html.h"

namespace foveal {
namespace {

namespace fs = std::filesystem;

/// In bytes. It leaves room for the endings within the 255 that file systems allow.
constexpr std::size_t longest_stem = 200;

/// A file, by whatever path or link it is reached.
using FileIdentity = std::pair<dev_t, ino_t>;

std::optional<FileIdentity> identity_of(const fs::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(FileIdentity(status.st_dev, status.st_ino))
                                          : std::nullopt;
}

std::string stem_of(const Input& input) {
  std::string stem = input.path.stem();
  if (stem.size() <= longest_stem) return stem.empty() ? "image" : stem;
  std::size_t end = longest_stem;
  while (end > 1 && (stem[end] & 0xC0) == 0x80) --end;  // Not within a UTF-8 character.
  return stem.substr(0, end);
}

/// Names are compared in this form, since some file systems ignore case.
std::string lowered(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name;
}

/// Decides every file's name before any is written, and throws if one is in the way.
class Destinations {
 public:
  Destinations(const std::vector<Input>& inputs, fs::path folder, bool overwrite)
      : folder_(std::move(folder)), overwrite_(overwrite) {
    for (const Input& input : inputs) {
      if (const auto identity = identity_of(input.path)) inputs_.insert(*identity);
    }
    check_as(std::errc::file_exists, !is_input(page()), "cannot write {}: it is one of the inputs",
             page().string());
    require_writable(page());
    pictures_.reserve(inputs.size());
    for (const Input& input : inputs)
      pictures_.push_back(input.error.empty() ? claim(stem_of(input)) : fs::path());
  }

  fs::path page() const { return folder_ / "index.html"; }
  const fs::path& picture(std::size_t input) const { return pictures_[input]; }

 private:
  bool is_input(const fs::path& path) const {
    const auto identity = identity_of(path);
    return identity && inputs_.contains(*identity);
  }

  void require_writable(const fs::path& path) const {
    std::error_code ignored;
    const fs::file_status status = fs::symlink_status(path, ignored);
    check_as(std::errc::is_a_directory, !fs::is_directory(status), "cannot write {}: it is a folder",
             path.string());
    check_as(std::errc::file_exists, overwrite_ || !fs::exists(status),
             "{} already exists: choose another folder, or give --overwrite", path.string());
  }

  fs::path claim(const std::string& stem) {
    for (Index& uses = uses_[lowered(stem)];;) {
      const std::string name = ++uses == 1 ? stem : fmt::format("{}-{}", stem, uses);
      const fs::path path = folder_ / (name + ".explained.jpg");
      if (is_input(path) || !taken_.insert(lowered(name)).second) continue;
      require_writable(path);
      return path;
    }
  }

  fs::path folder_;
  bool overwrite_;
  std::set<FileIdentity> inputs_;
  std::set<std::string> taken_;
  /// The last number that each stem was given.
  std::map<std::string, Index> uses_;
  std::vector<fs::path> pictures_;
};

}  // namespace

fs::path write_explanations(const Explainer& explainer, const std::vector<Input>& inputs,
                            const fs::path& folder, const ExplainFolderOptions& options,
                            const ExplanationSink& sink) {
  const Destinations destinations(inputs, folder, options.overwrite);
  explainer.prepare({.target = options.target});
  std::error_code error;
  fs::create_directories(folder, error);
  check_system(error, "could not create the folder {}", folder.string());

  PendingFile page(destinations.page());
  page.append(html::explanations_start(explainer.model()));
  std::vector<std::string> skipped;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Input input = inputs[i];
    Explanation explanation;
    try {
      explanation = explainer(input, {.target = options.target});
    } catch (const Error& failure) {
      input.error = skipped.emplace_back(failure.what());
      input.error_code = code_of(failure);
    }
    const fs::path file = input.error.empty() ? destinations.picture(i) : fs::path();
    if (!file.empty()) {
      const std::string jpeg = encode_jpeg(explanation.picture());
      PendingFile picture(file);
      picture.append(jpeg);
      picture.commit();
      const std::string name = input.path.empty() ? fmt::format("Image {}", i + 1) : input.path.string();
      page.append(html::explanation_section(name, explanation, jpeg));
    }
    if (sink) sink(input, explanation, file);
  }
  check(skipped.size() < inputs.size(), "no image could be explained, so {} was not written{}",
        destinations.page().string(), sink || skipped.empty() ? "" : ": " + skipped[0]);
  page.append(html::page_end(skipped));
  page.commit();
  return destinations.page();
}

}  // namespace foveal
