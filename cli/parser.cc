// The only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/fail.h"
#include "bench/text.h"
#include "command.h"
#include "pqfeed/version.h"

namespace pqfeed {
namespace {

class SubcommandFlags final : public Flags {
 public:
  explicit SubcommandFlags(CLI::App& app) : app_(app) {}

  void Switch(const std::string& name, const std::string& help, bool& target) override {
    app_.add_flag_callback(name, [&target] { target = true; }, help)->disable_flag_override();
  }

  void Custom(const std::string& name, const std::string& value, const std::string& help,
              Parse parse) override {
    const auto parse_each = [parse = std::move(parse),
                             flag = Split(name, ',').back()](const CLI::results_t& texts) {
      try {
        std::ranges::for_each(texts, std::cref(parse));
      } catch (const Error& error) {
        Fail(error.kind(), flag, ": ", error.what());
      }
      return true;
    };
    app_.add_option(name, CLI::callback_t(parse_each), help)->type_name(value)->take_all();
  }

  void Words(const std::string& name, const std::string& help,
             std::vector<std::string>& target) override {
    const auto keep = [&target](const CLI::results_t& words) {
      target = words;
      return true;
    };
    app_.add_option(name, CLI::callback_t(keep), help)->expected(0, -1)->allow_extra_args();
  }

 private:
  CLI::App& app_;
};

std::vector<std::string>& Arguments() {
  static std::vector<std::string> words;
  return words;
}

void CheckCommandName(const std::string& word, const std::vector<CommandEntry>& entries) {
  std::vector<std::string> names;
  names.reserve(entries.size());
  for (const CommandEntry& entry : entries) {
    names.push_back(entry.name);
  }
  if (!word.starts_with('-') && std::ranges::find(names, word) == names.end()) {
    Fail(ErrorKind::kUsage, "no command '", word, "'; the commands are ", Join(names, ", "));
  }
}

}  // namespace

const std::vector<std::string>& ProgramArguments() { return Arguments(); }

std::unique_ptr<Command> ParseCommandLine(std::vector<std::string> words) {
  Arguments() = words;
  CLI::App app("Reads training samples from Parquet, and measures whether storage keeps up.",
               "pqfeed");
  app.set_version_flag("--version", Cat("pqfeed ", Version()));
  app.require_subcommand(1);

  const std::vector<CommandEntry> entries = AllCommands();
  std::unique_ptr<Command> chosen;
  if (words.empty()) {
    words.emplace_back("--help");
  }
  CheckCommandName(words.front(), entries);
  for (const CommandEntry& entry : entries) {
    if (entry.name == words.front()) {
      chosen = entry.make();
      SubcommandFlags flags(*app.add_subcommand(entry.name, entry.summary));
      chosen->Declare(flags);
    } else if (words.front().starts_with('-')) {
      app.add_subcommand(entry.name, entry.summary);
    }
  }

  const std::string help = chosen ? Cat("pqfeed ", words.front(), " --help") : "pqfeed --help";
  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    Fail(ErrorKind::kUsage, error.what(), "; see '", help, "'");
  }
  if (!chosen) {
    Fail(ErrorKind::kUsage, "the command comes first; see '", help, "'");
  }
  return chosen;
}

}  // namespace pqfeed
