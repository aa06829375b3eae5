#pragma once

namespace foveal::cli {

/// From now on, the first Ctrl-C or SIGTERM only asks the run to stop. A second one ends the process at once.
void catch_stop_signals();

bool asked_to_stop();

/// Ends the process by the signal that asked, so that a shell's loop stops too.
void raise_stop_signal();

}  // namespace foveal::cli
