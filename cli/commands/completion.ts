import { Failure } from "../../core/lib/errors";
import { defineSubcommand } from "../args/command";
import { SCRIPTS } from "../completion/scripts";
import { commonFlags } from "../flags/common";
import { print } from "../output";

const SHELLS = [...SCRIPTS.keys()];

export default defineSubcommand({
  meta: { name: "completion", description: "Print the script with which a shell completes commands, flags and names" },
  usage: SHELLS.join("|"),
  examples: [
    ["Complete in this bash", "source <(podwright completion bash)"],
    ["Complete in this zsh, after compinit", "source <(podwright completion zsh)"],
    ["Complete in every fish", "podwright completion fish > ~/.config/fish/completions/podwright.fish"],
  ],
  positionals: [{ choices: SHELLS }],
  args: commonFlags,
  run: printScript,
  // The script is for this machine's shell, also while PODWRIGHT_HOST is set.
  withHost: printScript,
});

async function printScript({ positionals: [shell = "", ...extra] }: { positionals: string[] }): Promise<undefined> {
  const script = extra.length === 0 && SCRIPTS.get(shell);
  if (!script) throw new Failure("usage", `name one shell: podwright completion ${SHELLS.join("|")}`);
  print(script);
}
