import { defineCommand } from "citty";
import { runFilesCommand } from "../core/agent/runtime";

/** On containerd, podwright runs `podwright __files REQUEST` to read and write a container's files. */
export default defineCommand({
  async run({ rawArgs: [request = ""] }) {
    process.exitCode = await runFilesCommand(request);
  },
});
