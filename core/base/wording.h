#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// Text formatting for errors and other messages to users.
namespace muster {

// "1 worker", "2 workers".
std::string Count(int64_t count, std::string_view noun);

// "a", "a or b", "a, b or c".
std::string Alternatives(std::span<const std::string> names);

// The end of an error about an unknown `name`: `; did you mean "x"?` if one of `choices` is near
// it, and otherwise a list of the first few choices.
std::string Suggest(std::string_view name, std::span<const std::string> choices);

// The error for a `name` that is not among `columns`, with a guess at what was meant. `columns`
// must not be empty.
std::string NoSuchColumn(std::string_view name, std::span<const std::string> columns);

// `2 columns ("a", "b")`, naming only the first few.
std::string NamedColumns(std::span<const std::string> names);

// The error for a file whose format is newer than this Muster.
std::string NewerFormat(std::string_view found, int known);

// "950 B", "12.3 kB", "4.56 GB".
std::string ByteSize(double bytes);

// "36.5 µs", "12.6 ms", "1.2 s".
std::string BriefTime(double seconds);

// `text` in quotes, cut short if it is long.
std::string Quoted(std::string_view text);

// `text` with its control characters spelled out, so that it stays text in a log or a terminal.
std::string Printable(std::string_view text);

}  // namespace muster
