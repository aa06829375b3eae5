#include "gil.h"

#include <unistd.h>

#include <utility>

namespace foveal::python {
namespace {

/// Null unless this thread has given up the GIL.
thread_local PyThreadState* suspended = nullptr;

void suspend() { suspended = PyEval_SaveThread(); }

void resume() {
  try {
    PyEval_RestoreThread(std::exchange(suspended, nullptr));
  } catch (...) {
    // An exiting Python ends the thread with pthread_exit, whose unwinding cannot pass a destructor.
    while (true) pause();
  }
}

}  // namespace

ReleasedGil::ReleasedGil() { suspend(); }

ReleasedGil::~ReleasedGil() { resume(); }

AcquiredGil::AcquiredGil() {
  if (suspended != nullptr) {
    resume();
  } else {
    ordinary_.emplace();
  }
}

AcquiredGil::~AcquiredGil() {
  if (!ordinary_) suspend();
}

}  // namespace foveal::python
