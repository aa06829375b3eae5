#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "arguments.h"
#include "foveal/download.h"
#include "foveal/input.h"

namespace foveal::cli {

/// Such as "4:05" or "1:04:05".
std::string clock_time(double seconds);

/// A bar with the rate and the time left, on the status line. Work that ends quickly never shows one.
class ProgressBar {
 public:
  /// The unit is a plural, such as "images".
  explicit ProgressBar(std::string unit) : unit_(std::move(unit)) {}
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// A total of 0 is not known.
  void update(double done, double total);

 private:
  using Clock = std::chrono::steady_clock;

  std::string unit_;
  /// The rate counts from the first update, which leaves out start-up and whatever was done before.
  std::optional<double> first_done_;
  Clock::time_point started_;
  Clock::time_point drawn_;
};

/// Announces each large download, and shows its progress.
class DownloadDisplay {
 public:
  void update(const Download& download);

 private:
  std::string file_;
  std::optional<ProgressBar> bar_;
};

/// Follows a run over images: shows progress, and names and counts those that fail.
class Tally {
 public:
  Tally() = default;
  /// If there is a bar to show, counts the images under `paths` in the background.
  explicit Tally(const std::vector<std::string>& paths);

  void set_total(Index total) { total_ = total; }
  /// Returns whether the image succeeded.
  bool add(const Input& input);
  /// Sums up the failures, if there were any.
  ExitStatus finish() const;

 private:
  ProgressBar bar_{"images"};
  Index done_ = 0;
  Index failed_ = 0;
  std::atomic<Index> total_ = 0;
  std::jthread counter_;
};

}  // namespace foveal::cli
