#include "progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "console.h"
#include "text.h"

namespace foveal::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval(200);
constexpr int kBarWidth = 24;

}  // namespace

std::string clock_time(double seconds) {
  const long whole = std::lround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

ProgressBar::~ProgressBar() { clear_status(); }

void ProgressBar::update(double done, double total) {
  const Clock::time_point now = Clock::now();
  if (!first_done_ || done < *first_done_) {
    first_done_ = done;
    started_ = drawn_ = now;
  }
  if (now - drawn_ < kRedrawInterval || done == *first_done_) return;
  drawn_ = now;
  const double rate = (done - *first_done_) / std::chrono::duration<double>(now - started_).count();
  if (total < done) {
    show_status(fmt::format("{:.0f} {}  {:.1f}/s", done, unit_, rate));
    return;
  }
  const std::string filled(std::lround(kBarWidth * done / total), '#');
  show_status(fmt::format("[{:.<{}}] {:.0f}/{:.0f} {}  {:.1f}/s  {} left", filled, kBarWidth, done, total,
                          unit_, rate, clock_time((total - done) / rate)));
}

void DownloadDisplay::update(const Download& download) {
  const auto megabytes = [](std::int64_t bytes) { return static_cast<double>(bytes) / 1e6; };
  if (megabytes(download.size) < 1) return;
  if (file_ != download.file) {
    file_ = download.file;
    say(fmt::format("{} {} of {} ({:.0f} MB)", download.received > 0 ? "Resuming" : "Downloading", file_,
                    download.model, megabytes(download.size)));
    bar_.emplace("MB");
  }
  bar_->update(megabytes(download.received), megabytes(download.size));
}

Tally::Tally(const std::vector<std::string>& paths) {
  const InputStream inputs = find_images(paths);
  if (inputs.live || !has_status_line()) return;
  counter_ = std::jthread([this, inputs](const std::stop_token& stop) {
    Index total = 0;
    while (!stop.stop_requested() && inputs.next()) ++total;
    total_ = total;
  });
}

bool Tally::add(const Input& input) {
  if (!input.error.empty()) {
    ++failed_;
    complain(printable(input.error));
  }
  bar_.update(static_cast<double>(++done_), static_cast<double>(total_));
  return input.error.empty();
}

ExitStatus Tally::finish() const {
  if (failed_ > 0 && done_ > failed_)
    complain(fmt::format("skipped {} of {}", failed_, count_of(done_, "image")));
  return failed_ == 0 ? success : failure;
}

}  // namespace foveal::cli
