import { defineCommand } from "citty";
import { performStep } from "../core/volumes/shares/perform";
import { print } from "./output";

/** The agent runs `podwright __share` for each step that may wait for an NFS server. */
export default defineCommand({
  async run() {
    print(JSON.stringify(await performStep(await Bun.stdin.json())));
  },
});
