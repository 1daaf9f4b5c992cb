// Outputs that must not outlast a program that is stopped.
#pragma once

#include <string>

namespace lastbit::cli {

/// From now on, a signal that ends the program first removes them. One that is ignored, as under nohup, stays
/// so.
void clean_up_when_stopped();

/// A file, or a folder whose files are all added after it.
void add_unfinished(const std::string& path);

/// Safe in a signal handler.
void remove_unfinished();

}  // namespace lastbit::cli
