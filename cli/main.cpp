#include <fcntl.h>

#include <csignal>
#include <exception>
#include <new>
#include <variant>

#include "arguments.h"
#include "commands.h"
#include "console.h"
#include "progress.h"

namespace foveal::cli {

Model open_model(const Arguments& arguments) {
  if (!arguments.config.empty())
    return load_config(arguments.config, arguments.options, arguments.load_options);
  DownloadDisplay display;
  LoadOptions load_options = arguments.load_options;
  load_options.on_download = [&](const Download& download) { display.update(download); };
  return load(arguments.model, arguments.options, load_options);
}

}  // namespace foveal::cli

int main(int argc, char** argv) {
  using namespace foveal::cli;
  // A closed pipe or a file size limit then fails a write, which is reported and cleaned up like any error.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // If a standard stream is closed, the next file would take its number, and its messages.
  for (const int stream : {0, 1, 2}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  try {
    const std::variant<Arguments, ExitStatus> parsed = parse_arguments(argc, argv);
    const Arguments* arguments = std::get_if<Arguments>(&parsed);
    return arguments != nullptr ? arguments->command(*arguments) : std::get<ExitStatus>(parsed);
  } catch (const std::bad_alloc&) {
    complain("out of memory: try fewer --threads, or a smaller model, --image-size or --batch");
  } catch (const std::exception& error) {
    complain(error.what());
  }
  return failure;
}
