import { shellWord } from "../../lib/text";
import { quoted } from "../../manifests/diagnostics";
import type { FrontDoorSettings } from "../../model/route";
import { BOTH_ENTRY_POINTS, type Draft, type EntryPoint } from "./draft";

const ORDINARY_CLASSES = ["traefik", "nginx"];
const PRIVATE_NAME =
  /internal|private|intranet|tailscale|tailnet|headscale|wireguard|netbird|zerotier|twingate|(^|[^a-z])(lan|local|vpn|int|priv|ts|wg|mesh|admin|mgmt)([^a-z]|$)/i;
const ENTRY_POINT_NAMES = new Map<string, EntryPoint>([
  ["web", "web"],
  ["http", "web"],
  ["websecure", "websecure"],
  ["web-secure", "websecure"],
  ["https", "websecure"],
]);

/** notPublic says that a route is not served, and how to put it on the public ports. */
export function notPublic(what: string, name: string): string {
  const flag = `--ingress-class ${shellWord(name)}`;
  return `its ${what} ${quoted(name)} may be a private way in. To serve it on the public ports, add ${flag}`;
}

/** whyClassIsPrivate accepts only the ordinary classes and those that the user has mapped. */
export function whyClassIsPrivate(name: string | undefined, { classes }: FrontDoorSettings): string | undefined {
  return !name || ORDINARY_CLASSES.includes(name) || classes.includes(name) ? undefined : notPublic("class", name);
}

/** soundsPrivate judges the names of Gateways and listeners. People choose those freely, so no list of ordinary ones would do. */
export function soundsPrivate(name: string, { classes }: FrontDoorSettings): boolean {
  return PRIVATE_NAME.test(name) && !classes.includes(name);
}

/** entryPointNamed returns the entry point that people commonly call by this name. */
export function entryPointNamed(name: string): EntryPoint | undefined {
  return ENTRY_POINT_NAMES.get(name);
}

/** entryPointsFor maps the entry points that a route of Traefik's names. With none, the route is on both. */
export function entryPointsFor(
  names: string[],
  { classes }: FrontDoorSettings,
): Pick<Draft, "entryPoints" | "notServed"> {
  const [first] = names;
  if (first === undefined || names.some((name) => classes.includes(name))) return { entryPoints: BOTH_ENTRY_POINTS };
  const entryPoints = BOTH_ENTRY_POINTS.filter((one) => names.some((name) => entryPointNamed(name) === one));
  return entryPoints.length > 0 ? { entryPoints } : { entryPoints, notServed: notPublic("entry point", first) };
}
