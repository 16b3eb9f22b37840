#pragma once

// The exit codes of Muster's programs, which docs/commands.md lists.
namespace muster {

inline constexpr int kExitDone = 0;
inline constexpr int kExitJobFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitUnreachable = 3;
inline constexpr int kExitCancelled = 4;

}  // namespace muster
