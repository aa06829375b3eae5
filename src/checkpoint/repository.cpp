#include "checkpoint/repository.h"

#include <system_error>

#include "checkpoint/hub/hub_repository.h"
#include "checkpoint/hub/names.h"
#include "core/coded_check.h"

namespace foveal {
namespace {

namespace fs = std::filesystem;

class FolderRepository : public Repository {
 public:
  explicit FolderRepository(std::string folder) : Repository(std::move(folder)) {}

  std::optional<fs::path> find(std::string_view file) override {
    hub::check_file_name(name(), file);
    fs::path path = fs::path(name()) / file;
    std::error_code error;
    if (fs::status(path, error).type() == fs::file_type::not_found) return {};
    check_system(error, "{}", path.string());
    return path;
  }

  std::optional<std::set<std::string>> list() const override {
    std::set<std::string> names;
    std::error_code error;
    for (const auto& entry : fs::directory_iterator(name(), error)) names.insert(entry.path().filename());
    return names;
  }
};

}  // namespace

std::unique_ptr<Repository> open_repository(const std::string& model, DownloadProgress progress,
                                            bool refresh) {
  std::error_code error;
  const fs::file_status status = fs::status(model, error);
  if (fs::is_directory(status)) return std::make_unique<FolderRepository>(model);
  check_as(std::errc::not_a_directory, !fs::exists(status),
           "{} is a file, but a model is the folder that holds config.json and the weights", model);
  if (std::optional<hub::ModelName> name = hub::parse_model_name(model)) {
    return hub::open_model(model, *name, std::move(progress), refresh);
  }
  if (status.type() != fs::file_type::not_found) check_system(error, "{}", model);
  fail_as(std::errc::no_such_file_or_directory,
          "{}: no such folder, and not a Hub name of the form owner/name or owner/name@revision", model);
}

}  // namespace foveal
