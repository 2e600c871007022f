// Finding plugin files, opening them, and checking what they declare.
#pragma once

#include <sorus_plugin.h>

#include <string>
#include <vector>

namespace sorus::core {

// The folder that holds the library, then the entries of SORUS_PLUGIN_PATH.
std::vector<std::string> plugin_folders();

// Fails for a relative folder, which would depend on the working directory.
std::vector<std::string> plugin_files(const std::string& folder);

// Absolute and free of links, if the file exists.
std::string canonical_path(const std::string& path);

// Gives the same plugin for the same file, and never unloads it.
const SorusPlugin& open_plugin(const std::string& path);

}  // namespace sorus::core
