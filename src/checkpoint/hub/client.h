#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/hub/http.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/hub/settings.h"
#include "core/file.h"

namespace foveal::hub {

/// What the Hub says about one file of one commit.
struct RemoteFile {
  enum class Presence {
    present,
    absent,
    /// A bare 404, as from a mirror that does not carry the file. The Hub itself may have it.
    not_served,
  };

  Presence presence = Presence::present;
  std::string url;
  /// The SHA-256 of a large file, or another plain name for the contents.
  std::string etag;
  std::int64_t size = 0;
};

/// The Hub's protocol, for one model. Errors give the cause, and leave it to the caller to name the model.
class Client {
 public:
  Client(Settings settings, ModelName model);

  /// The commit that the model's revision stands for. With `hurry`, makes one brief attempt.
  std::string resolve(bool hurry);

  RemoteFile describe(const std::string& commit, std::string_view file);

  /// Appends what `part` lacks and checks the whole. A part that turns out wrong is emptied.
  void download(const RemoteFile& remote, File& part, const std::function<void()>& progress);

 private:
  using Enough = std::function<bool(const Response&)>;

  std::string url_of(std::string_view revision, std::string_view file) const;
  /// Follows redirects, unless one of them is `enough`.
  Response follow(Request request, const Enough& enough = {});
  Response with_retries(const std::function<Response()>& attempt);
  void fetch_rest(const RemoteFile& remote, File& part, const std::function<void()>& progress);
  [[noreturn]] void refused(const Response& response) const;

  Settings settings_;
  ModelName model_;
  Http http_;
  bool has_answered_ = false;
};

}  // namespace foveal::hub
