// Installs podwright as docs/install.md says, on the guest's first boot.

import { copyFileSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { importBusybox, TEST_IMAGE } from "../../scripts/lab/busybox";
import { GUEST_FOLDER } from "../../scripts/lab/guest";
import { run } from "../../scripts/tool";
import { CONFIG, MANIFESTS } from "./installed";

if (!existsSync(`${GUEST_FOLDER}/podwright`))
  throw new Error("These tests change the machine. Use `npm run test:guest`.");
if (!existsSync(MANIFESTS)) {
  await importBusybox("unix:///run/docker.sock", TEST_IMAGE);
  copyFileSync(`${GUEST_FOLDER}/podwright`, "/usr/local/bin/podwright");
  mkdirSync(MANIFESTS, { recursive: true });
  writeFileSync(CONFIG, "paths: [pods]\n");
  copyFileSync("examples/podwright.service", "/etc/systemd/system/podwright.service");
  await run("systemctl", "enable", "--now", "podwright");
}
