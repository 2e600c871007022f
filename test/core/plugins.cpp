// Finding, loading and listing plugins. What happens once in a process is tested in new ones.
#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>

#include "core/child.hpp"
#include "core/probe.hpp"

namespace sorus::test {
namespace {

namespace fs = std::filesystem;
using doctest::Contains;

fs::path broken_folder() { return test_folder() / "plugins/broken"; }

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = fs::temp_directory_path() / "sorus-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("mkdtemp failed");
    path = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { fs::remove_all(path); }

  fs::path path;
};

struct Start {
  std::string operation = "probe.affine";
  std::string plugin_path = {};
  std::string threads = {};
  fs::path folder = "/";
  fs::path library = library_file();
  fs::path later_folder = ".";

  [[nodiscard]] doctest::String report() const {
    const fs::path program = test_folder() / "report_start";
    const std::string output = in_child([&] {
      setenv("SORUS_PLUGIN_PATH", plugin_path.c_str(), 1);
      setenv("SORUS_NUM_THREADS", threads.c_str(), 1);
      fs::current_path(folder);
      return execl(program.c_str(), "report_start", library.c_str(), operation.c_str(), later_folder.c_str(),
                   nullptr);
    });
    REQUIRE_MESSAGE(output.ends_with("exit 0"), output);
    return output.c_str();
  }
};

std::vector<std::string> operation_names() {
  std::vector<std::string> names;
  for (int32_t i = 0; sorus_operation_at(i) != nullptr; ++i) names.emplace_back(sorus_operation_at(i)->name);
  return names;
}

}  // namespace

TEST_SUITE_BEGIN("plugins");

TEST_CASE("plugins beside the library are found without touching a GPU") {
  const doctest::String report = Start{.operation = "tree.forward"}.report();
  CHECK(report == Contains("loaded tree\n"));
  CHECK(report == Contains("loaded fern\n"));
  CHECK(report == Contains("found\n"));
  CHECK(report == Contains("driver untouched"));
  CHECK(report != Contains("failed"));
}

TEST_CASE("they are found through a relative path or a link to the library") {
  const TemporaryFolder folder;
  fs::create_symlink(library_file(), folder.path / "linked.so");
  const Start start{
      .operation = "fern.backward", .folder = folder.path, .library = "./linked.so", .later_folder = "/"};
  CHECK(start.report() == Contains("found\n"));
}

TEST_CASE("SORUS_PLUGIN_PATH adds folders") {
  const std::string probe_folder = probe_file().parent_path();
  CHECK(Start{}.report() == Contains("no plugin has an operation named 'probe.affine'\n"));
  CHECK(Start{.plugin_path = probe_folder}.report() == Contains("loaded probe\nloaded rows\nfound\n"));
  CHECK(Start{.plugin_path = "/no/such/folder::" + probe_folder}.report() == Contains("found\n"));

  const std::string repeats =
      probe_folder + ":" + probe_folder + "/.:" + library_file().parent_path().string();
  CHECK(Start{.plugin_path = repeats}.report() != Contains("failed"));
}

TEST_CASE("the working directory is never searched") {
  for (const char* plugin_path : {"", ":", ".", "../plugins"}) {
    CHECK(Start{.plugin_path = plugin_path, .folder = probe_file().parent_path()}.report() !=
          Contains("loaded probe"));
  }
  CHECK(Start{.plugin_path = "."}.report() == Contains("absolute"));
}

TEST_CASE("a plugin that fails says why when an operation is missing and spoils no other") {
  const TemporaryFolder folder;
  fs::copy_file(broken_folder() / "libsorus_newer_abi.so", folder.path / "libsorus_future.so");
  fs::copy_file(probe_file(), folder.path / "libsorus_cut.so");
  fs::resize_file(folder.path / "libsorus_cut.so", 8192);
  std::ofstream(folder.path / "libsorus_text.so") << "not a shared object\n";
  std::ofstream(folder.path / "libother.so") << "not named like a plugin\n";

  const doctest::String report = Start{.operation = "future.forward", .plugin_path = folder.path}.report();
  CHECK(report == Contains("failed libsorus_future.so\n"));
  CHECK(report == Contains("libsorus_future.so did not load: expected plugin ABI version 1.1, found 2.1"));
  CHECK(report == Contains("libsorus_text.so did not load"));
  CHECK(report == Contains("libsorus_cut.so did not load: it is cut short"));
  CHECK(report != Contains("libother"));
  CHECK(Start{.operation = "tree.forward", .plugin_path = broken_folder()}.report() == Contains("found\n"));
}

TEST_CASE("SORUS_NUM_THREADS sets the thread count if it is a positive number") {
  const SorusDeviceInfo* cpu = nullptr;
  must(sorus_device_info, kCpu, &cpu);
  CHECK(Start{.threads = "37"}.report() == Contains("threads 37\n"));
  for (const char* threads : {"", "0", "-2", "many"}) {
    CHECK(Start{.threads = threads}.report() ==
          Contains(("threads " + std::to_string(cpu->processors) + "\n").c_str()));
  }
}

TEST_CASE("each way of being broken has its own message and leaves nothing behind") {
  const std::vector<std::string> before = operation_names();
  const SorusOperation* forward = find("tree.forward");
  const std::pair<std::string, std::string> faults[] = {{"newer_abi", "found 2.1"},
                                                        {"newer_minor", "found 1.2"},
                                                        {"no_entry", "does not export sorus_plugin"},
                                                        {"duplicate", "tree.forward"},
                                                        {"no_start", "NULL"},
                                                        {"no_kernel", "broken.second"},
                                                        {"missing", "No such file"}};
  for (const auto& [fault, reason] : faults) {
    const fs::path file = broken_folder() / ("libsorus_" + fault + ".so");
    CHECK(attempt(sorus_load_plugin, file.c_str()) == Failure{SORUS_ERROR_PLUGIN, {file.filename(), reason}});
  }
  CHECK(operation_names() == before);
  CHECK(find("tree.forward") == forward);
}

TEST_CASE("loading by path does no search") {
  CHECK(attempt(sorus_load_plugin, "libm.so.6") == Failure{SORUS_ERROR_PLUGIN, {"No such file"}});
}

TEST_CASE("a file is loaded once and each operation is listed once") {
  must(sorus_load_plugin, probe_file().c_str());
  const std::vector<std::string> names = operation_names();
  CHECK(attempt(sorus_load_plugin, (broken_folder() / ".." / probe_file().filename()).c_str()) == kOk);
  CHECK(operation_names() == names);
  CHECK(std::set(names.begin(), names.end()).size() == names.size());
  for (int32_t i = 0; i < std::ssize(names); ++i) CHECK(find(names[i]) == sorus_operation_at(i));
  CHECK(sorus_operation_at(-1) == nullptr);
  CHECK(sorus_plugin_at(-1) == nullptr);

  std::vector<std::string> probes;
  for (int32_t i = 0; const SorusPluginInfo* plugin = sorus_plugin_at(i); ++i) {
    if (std::string(plugin->name) == "probe" && plugin->failure == nullptr) probes.emplace_back(plugin->path);
  }
  CHECK(probes == std::vector<std::string>{probe_file()});
}

TEST_SUITE_END();

}  // namespace sorus::test
