import { readFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { defineCommand } from "citty";
import { startNameServer } from "../core/dns/server/name-server";
import { ZONE_FILE } from "../core/dns/zone-file";
import { DNS_PORT, nameServersIn } from "../core/model/dns";
import { SYSTEM_FILES } from "../core/system/objects";
import { complain } from "./output";

/** The pod of kube-system/kube-dns runs `podwright __name-server`. */
export default defineCommand({
  async run() {
    const stopping = new Promise((resolve) => process.once("SIGTERM", resolve));
    const servers = nameServersIn(readFileSync("/etc/resolv.conf", "utf8"));
    const warn = (message: string): void => complain("warning", message);
    if (servers.length === 0) warn("the node has no name server that a pod can reach, so only cluster names resolve");
    const stop = await startNameServer({
      zonePath: `${SYSTEM_FILES.mountPath}/${ZONE_FILE}`,
      listen: { hostname: "0.0.0.0", port: DNS_PORT },
      upstream: { servers, port: DNS_PORT },
      ownSubnets: Object.values(networkInterfaces()).flatMap((all = []) => all.flatMap(({ cidr }) => cidr ?? [])),
      warn,
    });
    await stopping;
    stop();
  },
});
