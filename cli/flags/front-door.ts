import { flagError } from "../../core/lib/errors";
import { parseReference } from "../../core/model/image-reference";
import { DEFAULT_FRONT_DOOR_SETTINGS as DEFAULTS, type FrontDoorSettings } from "../../core/model/route";
import { type Flags, type FlagValues, textArg } from "../args/flag";
import { commaList } from "./values";

export const frontDoorFlags = {
  ingress: {
    type: "string",
    choices: ["on", "off"],
    description: "With off, routes are stored and not served, and no port is opened for them (default: on)",
  },
  "ingress-image": textArg("IMAGE", `The proxy's image, with traefik on its PATH (default: ${DEFAULTS.image})`),
  "ingress-ports": textArg("HTTP,HTTPS", "The front door's two ports (default: 80,443)"),
  "ingress-class": textArg("NAME,...", "More classes, Gateways and entry points to serve on those ports", {
    multiple: true,
  }),
  "acme-email": textArg("ADDRESS", "Get certificates for hosts that name no issuer, and accept the authority's terms"),
  "acme-server": textArg("URL", "The ACME directory for --acme-email (default: Let's Encrypt's)"),
} as const satisfies Flags;

/** Returns only the front door's settings that were given. */
export function frontDoorOptions(flags: FlagValues<typeof frontDoorFlags>): Partial<FrontDoorSettings> {
  const { ingress: mode, "ingress-image": image, "ingress-ports": ports } = flags;
  const { "acme-email": email, "acme-server": server } = flags;
  const classes = commaList(flags["ingress-class"]);
  return {
    ...(mode && { mode }),
    ...(image !== undefined && { image: imageName(image) }),
    ...(ports !== undefined && portPair(ports)),
    ...(classes.length > 0 && { classes }),
    ...(email !== undefined && { acmeEmail: emailAddress(email) }),
    ...(server !== undefined && { acmeServer: directoryUrl(server) }),
  };
}

function imageName(text: string): string {
  if ("exact" in parseReference(text)) return text;
  throw flagError("--ingress-image", `takes an image's name, such as ${DEFAULTS.image}, not "${text}"`);
}

function portPair(text: string): Pick<FrontDoorSettings, "httpPort" | "httpsPort"> {
  const [httpPort = 0, httpsPort = 0] = /^ *(\d+) *, *(\d+) *$/.exec(text)?.slice(1).map(Number) ?? [];
  if (httpPort !== httpsPort && [httpPort, httpsPort].every((port) => port > 0 && port <= 0xffff))
    return { httpPort, httpsPort };
  throw flagError("--ingress-ports", `takes two different ports, such as 8080,8443, not "${text}"`);
}

/** An empty address withdraws one that is stored. */
function emailAddress(text: string): string | undefined {
  if (text === "" || /^[^\s@,]+@[^\s@,]+\.[^\s@,]+$/.test(text)) return text || undefined;
  throw flagError("--acme-email", `takes one address, such as admin@example.com, not "${text}"`);
}

function directoryUrl(text: string): string {
  if (URL.parse(text)?.protocol === "https:") return text;
  throw flagError("--acme-server", `takes the https:// URL of an ACME directory, not "${text}"`);
}
