#include "cli/commands.h"
#include "common/text.h"
#include "domain/job/request.h"
#include "domain/params.h"
#include "kernels/registry/registry.h"

namespace fabricbench {
namespace {

std::string options_of(const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) {
      names.push_back("--" + name);
    }
  }
  return join(names, " ");
}

// What may follow the command without a dash.
std::string operands_of(const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::App* inner : command.get_subcommands({})) {
    names.push_back(inner->get_name());
  }
  for (const CLI::Option* option : command.get_options(
           [](const CLI::Option* candidate) { return candidate->get_positional(); })) {
    if (option->get_description().find("'latest'") != std::string::npos) {
      names.emplace_back("latest");
    }
    if (option->get_option_text().find('|') != std::string::npos) {
      std::ranges::copy(split(option->get_option_text(), "|"), std::back_inserter(names));
    }
    if (option->get_name() == "what" || command.get_name() == "benchmarks") {
      for (const auto& [name, yaml] : built_in_suites()) {
        names.push_back(name);
      }
      for (const Benchmark& benchmark : all_benchmarks()) {
        names.push_back(benchmark.spec.name());
      }
    }
  }
  return join(names, " ");
}

// The inner commands first, since the first pattern that matches counts.
std::string completion_cases(const CLI::App& command, const std::string& path) {
  std::string text;
  for (const CLI::App* inner : command.get_subcommands({})) {
    text += completion_cases(*inner, path + inner->get_name() + " ");
  }
  for (const CLI::Option* option : command.get_options([](const CLI::Option* candidate) {
         return !candidate->get_lnames().empty() && candidate->get_expected_min() > 0;
       })) {
    const bool has_choices = option->get_option_text().find('|') != std::string::npos;
    text += fmt::format("    '{}'*'--{} ') words='{}' ;;\n", path, option->get_lnames().front(),
                        has_choices ? join(split(option->get_option_text(), "|"), " ") : "");
  }
  return text + fmt::format("    '{}'*) words='{}' options='{}' ;;\n", path, operands_of(command),
                            options_of(command));
}

std::string completion_script(const CLI::App& program, const std::string& shell) {
  return fmt::format(R"({}_fabricbench() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} words='' options='' typed='' i
  for ((i = 1; i < COMP_CWORD; i++)); do typed+="${{COMP_WORDS[@]:$i:1}} "; done
  case $typed in
{}  esac
  [[ $current == -* ]] && words=$options
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _fabricbench fabricbench
)",
                     shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "",
                     completion_cases(program, ""));
}

}  // namespace

Command completion_command(CLI::App& program) {
  const auto shell = std::make_shared<std::string>("bash");
  CLI::App* parser =
      program.add_subcommand("completion", "Print the script that completes commands in a shell");
  parser->add_option("shell", *shell)
      ->transform(CLI::IsMember({"bash", "zsh"}, CLI::ignore_case))
      ->option_text("bash|zsh");
  parser->footer("Example:\n  source <(fabricbench completion bash)");
  return {.parser = parser, .run = [&program, shell] {
            write_output("", completion_script(program, *shell));
            return kExitPass;
          }};
}

}  // namespace fabricbench
