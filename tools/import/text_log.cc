#include <algorithm>
#include <deque>

#include "common/text.h"
#include "common/units.h"
#include "tools/import/result_table.h"

namespace fabricbench {
namespace {

// No line of a table is nearly as long.
constexpr size_t kLongestLineBytes = 4096;

using Words = std::span<const std::string>;

bool starts_with_words(Words words, std::initializer_list<std::string_view> lead) {
  return words.size() >= lead.size() && std::ranges::equal(words.first(lead.size()), lead);
}

// The word after `marker`; empty if there is none.
std::string word_after(Words words, std::string_view marker) {
  const auto found = std::ranges::find(words, marker);
  return words.end() - found >= 2 ? found[1] : "";
}

// The order in which a run prints its lines.
enum class Stage : std::uint8_t { version, name, settings, ranks, table, ended };

// A run that one process is printing.
struct OpenRun {
  RawRun* run = nullptr;
  Stage stage = Stage::version;
  TableFormat format;
  std::set<std::string> rank_numbers;
  // The latest row, while more of it may follow.
  Tokens row;
};

class TextLogReader {
 public:
  std::vector<RawRun> read(const std::string& text) && {
    for (size_t start = 0; start < text.size(); ++line_number_) {
      const size_t end = std::min(text.find('\n', start), text.size());
      read_line(clean_line(text.substr(start, std::min(end - start, kLongestLineBytes)), hosts_));
      start = end + 1;
    }
    for (auto& [stream, open] : streams_) {
      end_row(open);
    }
    return {std::make_move_iterator(runs_.begin()), std::make_move_iterator(runs_.end())};
  }

 private:
  void read_line(const LogLine& line) {
    const Words tokens = line.tokens;
    const auto mark = std::ranges::find(tokens, "#");
    const auto row = find_row(line.tokens);
    if (row) {
      OpenRun& open = reach(stream_of(line, *row), Stage::table);
      end_row(open);
      open.row.assign(tokens.begin() + static_cast<std::ptrdiff_t>(*row), tokens.end());
    } else if (read_failure(tokens)) {
      return;
    } else if (mark != tokens.end()) {
      read_comment(stream_of(line, mark - tokens.begin()), Words(mark + 1, tokens.end()));
    } else {
      continue_row(line);
    }
    for (const std::string& token : tokens) {
      if (!row && token.find("_perf") != std::string::npos && mark == tokens.end() &&
          !collective_of_program(token).empty()) {
        mentioned_program_ = token;
      }
    }
  }

  // The run that a line of this stage belongs to: the stream's open run, or a new one if that is
  // already past the stage. The stages before the ranks are one line each, so a repeat starts a
  // run.
  OpenRun& reach(const std::string& stream, Stage stage) {
    OpenRun& open = streams_[stream];
    const bool is_past = stage < Stage::ranks ? open.stage >= stage : open.stage == Stage::ended;
    if (open.run == nullptr || is_past) {
      end_row(open);
      open = {.run = &runs_.emplace_back()};
      open.run->line = line_number_;
      open.run->mentioned_program = mentioned_program_;
    }
    open.stage = std::max(open.stage, stage);
    return open;
  }

  void read_comment(const std::string& stream, Words words) {
    if (starts_with_words(words, {"nccl-tests", "version"}) ||
        starts_with_words(words, {"rccl-tests", "version"})) {
      read_versions(words, *reach(stream, Stage::version).run);
    } else if (starts_with_words(words, {"Collective", "test", "starting:"})) {
      reach(stream, Stage::name).run->program = word_after(words, "starting:");
    } else if (starts_with_words(words, {"nThread"})) {
      reach(stream, Stage::settings);
    } else if (starts_with_words(words, {"Rank"}) && std::ranges::count(words, "device") > 0) {
      read_rank(words, reach(stream, Stage::ranks));
    } else if (starts_with_words(words, {"Out", "of", "bounds"}) ||
               starts_with_words(words, {"Avg", "bus", "bandwidth"})) {
      read_footer(stream, words);
    } else if (TableFormat ignored; read_heading(words, ignored)) {
      OpenRun& open = reach(stream, Stage::table);
      end_row(open);
      read_heading(words, open.format);
    }
  }

  static void read_versions(Words words, RawRun& run) {
    run.versions[words[0]] = word_after(words, "version");
    for (const std::string& word : words) {
      if (word.starts_with("nccl-library=")) {
        run.versions["nccl"] = word.substr(word.find('=') + 1);
      }
    }
  }

  // "Rank 0 Group 0 Pid 7 on n1 device 0 [0000:1b:00] NVIDIA H100"
  void read_rank(Words words, OpenRun& open) {
    // A program built without MPI is rank 0 on every node that it is started on.
    open.run->interleaved |= !open.rank_numbers.insert(word_after(words, "Rank")).second;
    pb::LoggedRank& rank = open.run->ranks.emplace_back();
    rank.set_host(printable(word_after(words, "on")));
    rank.set_device(static_cast<std::uint32_t>(to_count(word_after(words, "device")).value_or(0)));
    const auto bus =
        std::ranges::find_if(words, [](const auto& word) { return word.starts_with('['); });
    if (bus != words.end()) {
      rank.set_bus(printable(*bus));
      rank.set_model(printable(join({bus + 1, words.end()}, " ")));
    }
    hosts_.insert(rank.host());
    hosts_.insert(rank.host().substr(0, rank.host().find('.')));
  }

  void read_footer(const std::string& stream, Words words) {
    OpenRun& open = streams_[stream];
    if (open.run == nullptr) {
      return;
    }
    end_row(open);
    const std::string value = word_after(words, ":");
    if (words[0] == "Out") {
      open.run->out_of_bounds = open.run->out_of_bounds.value_or(0) + to_count(value).value_or(0);
      return;
    }
    open.run->average_busbw_gb_per_s = to_finite_number(value);
    open.run->interleaved |= open.run->complete;
    open.run->complete = true;
    open.stage = Stage::ended;
  }

  // "n1: Test NCCL failure common.cu:401 '...'", from any rank's stream.
  bool read_failure(Words tokens) {
    const auto test = std::ranges::find(tokens, "Test");
    const Words rest(test, tokens.end());
    const bool names_cause =
        (rest.size() > 2 && rest[2] == "failure") || starts_with_words(rest, {"Test", "timeout"});
    if (!names_cause && !starts_with_words(rest, {"Test", "failure"})) {
      return false;
    }
    const auto open = std::ranges::find(runs_.rbegin(), runs_.rend(), false, &RawRun::complete);
    const bool running = open != runs_.rend() && open - runs_.rbegin() < std::ssize(streams_);
    // A run with wrong data ends with a bare trace, after its footer.
    if (running || names_cause) {
      RawRun& run = running ? *open : *reach("", Stage::version).run;
      if (run.failure.empty()) {
        const auto host =
            test != tokens.begin() && test[-1].ends_with(':') && names_cause ? test - 1 : test;
        run.failure = printable(join({host, tokens.end()}, " ").substr(0, 300));
      }
    }
    return true;
  }

  void continue_row(const LogLine& line) {
    for (size_t prefix = 0; prefix < line.tokens.size(); ++prefix) {
      const Words rest = Words(line.tokens).subspan(prefix);
      if (!is_row_remainder(rest)) {
        continue;
      }
      const auto open = streams_.find(stream_of(line, prefix));
      if (open != streams_.end() && !open->second.row.empty() &&
          read_row(open->second.row, open->second.format).results.size() <
              open->second.format.halves) {
        open->second.row.insert(open->second.row.end(), rest.begin(), rest.end());
      }
      return;
    }
  }

  static void end_row(OpenRun& open) {
    if (!open.row.empty()) {
      open.run->rows.push_back(read_row(std::exchange(open.row, {}), open.format));
    }
  }

  // Open runs point into it.
  std::deque<RawRun> runs_;
  std::map<std::string, OpenRun> streams_;
  std::set<std::string> hosts_;
  std::string mentioned_program_;
  int line_number_ = 1;
};

}  // namespace

std::vector<RawRun> read_text_log(const std::string& text) { return TextLogReader().read(text); }

}  // namespace fabricbench
