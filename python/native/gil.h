#pragma once

#include <nanobind/nanobind.h>

#include <optional>

// nanobind's own guards abort the process if Python exits while a daemon thread is in a call. With these,
// that thread sleeps until the process ends.

namespace foveal::python {

class ReleasedGil {
 public:
  ReleasedGil();
  ~ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
};

class AcquiredGil {
 public:
  AcquiredGil();
  ~AcquiredGil();
  AcquiredGil(const AcquiredGil&) = delete;
  AcquiredGil& operator=(const AcquiredGil&) = delete;

 private:
  /// For a thread that is not inside a ReleasedGil, such as one of the library's own.
  std::optional<nanobind::gil_scoped_acquire> ordinary_;
};

}  // namespace foveal::python
