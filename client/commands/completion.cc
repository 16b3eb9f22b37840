#include "client/commands/completion.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace muster {
namespace {

std::vector<const CLI::App*> CommandsOf(const CLI::App& app) { return app.get_subcommands({}); }

std::vector<const CLI::Option*> FlagsOf(const CLI::App& app) {
  return app.get_options([](const CLI::Option* option) { return !option->get_lnames().empty(); });
}

std::string FlagNames(const CLI::App& app) {
  return absl::StrJoin(FlagsOf(app), " ", [](std::string* out, const CLI::Option* flag) {
    absl::StrAppend(out, "--", flag->get_lnames().front());
  });
}

std::string BashScript(const CLI::App& app) {
  std::string cases;
  std::string commands;
  for (const CLI::App* command : CommandsOf(app)) {
    absl::StrAppend(&cases, "      ", command->get_name(), ") words='", FlagNames(*command),
                    "' chosen=1 && break ;;\n");
    absl::StrAppend(&commands, command->get_name(), " ");
  }
  return absl::StrCat("_muster() {\n  local word chosen='' words='", commands, FlagNames(app), R"('
  for word in "${COMP_WORDS[@]:1:$((COMP_CWORD - 1))}"; do
    case $word in
)",
                      cases, R"(    esac
  done
  word=${COMP_WORDS[COMP_CWORD]}
  COMPREPLY=()
  case ${COMP_WORDS[COMP_CWORD - 1]} in
    --token-file | --tls-*) return ;;
    completion) words='bash zsh fish' chosen='' ;;
  esac
  if [[ -z $chosen || $word == -* ]]; then
    COMPREPLY=($(compgen -W "$words" -- "$word"))
  fi
}
complete -o default -F _muster muster
)");
}

std::string FishScript(const CLI::App& app) {
  const auto described = [](const std::string& text) {
    return absl::StrCat(" -d '", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}}), "'\n");
  };
  std::string script;
  for (const CLI::App* command : CommandsOf(app)) {
    absl::StrAppend(&script, "complete -c muster -f -n __fish_use_subcommand -a ",
                    command->get_name(), described(command->get_description()));
    for (const CLI::Option* flag : FlagsOf(*command)) {
      absl::StrAppend(&script, "complete -c muster -n '__fish_seen_subcommand_from ",
                      command->get_name(), "' -l ", flag->get_lnames().front(),
                      described(flag->get_description()));
    }
  }
  return script;
}

}  // namespace

std::string CompletionScript(const CLI::App& app, const std::string& shell) {
  if (shell == "fish") return FishScript(app);
  return (shell == "zsh" ? "autoload -U bashcompinit && bashcompinit\n" : "") + BashScript(app);
}

}  // namespace muster
