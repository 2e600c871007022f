// Running code or a program in a child process.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <string>

namespace sorus::test {

// What the child wrote to its standard output, followed by "exit N" or "signal N".
inline std::string in_child(const std::function<int()>& body) {
  constexpr unsigned kSecondsUntilHung = 120;
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) throw std::runtime_error("pipe failed");
  std::fflush(nullptr);  // or the child would repeat what is buffered
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("fork failed");
  if (child == 0) {
    alarm(kSecondsUntilHung);
    dup2(ends[1], STDOUT_FILENO);
    try {
      _exit(body());
    } catch (...) {
      _exit(1);
    }
  }
  close(ends[1]);
  std::string output;
  std::array<char, 1024> piece{};
  for (ssize_t length = 0; (length = read(ends[0], piece.data(), piece.size())) > 0;) {
    output.append(piece.data(), length);
  }
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  return output + (WIFEXITED(status) ? "exit " + std::to_string(WEXITSTATUS(status))
                                     : "signal " + std::to_string(WTERMSIG(status)));
}

}  // namespace sorus::test
