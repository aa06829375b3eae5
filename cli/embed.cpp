#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "commands.h"
#include "console.h"
#include "core/check.h"
#include "core/file.h"
#include "npy.h"
#include "progress.h"
#include "text.h"

namespace foveal::cli {
namespace {

namespace fs = std::filesystem;

/// A signal runs no destructors, so the unfinished files need removing here.
void remove_on_interrupt(const File& first, const File& second) {
  // Never freed, since the handler can run while the program exits.
  static const auto* const names = new std::array{first.path().string(), second.path().string()};
  const auto remove_and_end = [](int signal) {
    for (const std::string& name : *names) unlink(name.c_str());
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // A signal that is ignored, as under nohup, stays so.
    if (std::signal(signal, remove_and_end) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

/// Finds out before the work what would otherwise fail after it.
fs::path checked_destination(fs::path path) {
  std::error_code ignored;
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  check(fs::is_directory(folder, ignored), "cannot write {}: there is no folder {}", path.string(),
        folder.string());
  check(!fs::is_directory(path, ignored), "cannot write {}: it is a folder", path.string());
  if (!fs::exists(path, ignored)) return path;
  check(fs::is_regular_file(path, ignored), "cannot write {}: it is not an ordinary file", path.string());
  return fs::is_symlink(path, ignored) ? fs::canonical(path)
                                       : path;  // A link stays, and its target is replaced.
}

/// The path's own bytes, except that it must stay on one line.
std::string line_for(const fs::path& path) {
  std::string line;
  for (const char c : path.string()) line += c == '\n' ? "\\n" : c == '\r' ? "\\r" : std::string(1, c);
  return line + '\n';
}

}  // namespace

ExitStatus run_embed(const Arguments& arguments) {
  PendingFile matrix_file(checked_destination(arguments.output));
  PendingFile paths_file(checked_destination(fs::path(arguments.output).replace_extension(".paths.txt")));
  remove_on_interrupt(matrix_file, paths_file);
  NpyWriter matrix(matrix_file);

  const Model model = open_model(arguments);
  Tally tally(arguments.paths);
  model.embed(find_images(arguments.paths), arguments.embed,
              [&](const Input& input, std::span<const float> row) {
                if (!tally.add(input)) return;
                matrix.add(row);
                paths_file.append(line_for(input.path));
              });
  check(matrix.rows() > 0, "no image could be embedded, so {} was not written", arguments.output);

  matrix.finish();
  // Neither takes its name until both are on the disk, because a new one would not match an old one.
  matrix_file.sync();
  paths_file.commit();
  matrix_file.commit();
  say(fmt::format("Wrote {} [{}, {}] and {}", arguments.output, matrix.rows(), matrix.width(),
                  paths_file.path().string()));
  return tally.finish();
}

}  // namespace foveal::cli
