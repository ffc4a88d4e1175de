import { flagError } from "../../core/lib/errors";

export interface Address {
  user?: string;
  /** This is a name, an IP address, or a Host of the user's ssh configuration. */
  host: string;
  port?: string;
}

/** Neither name can begin with a dash, which ssh would take for an option, or hold what a ProxyCommand's shell would run. */
const SSH_URL = /^ssh:\/\/(?:(\w[\w.@+-]*)@)?(?:(\w[\w.-]*)|\[([\da-f:.]+(?:%\w+)?)\])(?::(\d{1,5}))?\/?$/i;

export function parseAddress(text: string): Address {
  const [, user, name, ipv6, port] = SSH_URL.exec(text) ?? [];
  const host = name ?? ipv6;
  if (host && (port === undefined || (Number(port) > 0 && Number(port) <= 0xffff))) return { user, host, port };
  // The text is not quoted, because it may hold a password.
  const forms = "ssh://USER@SERVER, ssh://USER@SERVER:PORT, or ssh://ALIAS for a Host of ~/.ssh/config";
  throw flagError("--host", `takes ${forms}. Keys and other options go into that file.`);
}

/** Returns the command with which the user can log in as podwright does. */
export function loginCommand({ user, host, port }: Address): string {
  return `ssh ${port ? `-p ${port} ` : ""}${user ? `${user}@` : ""}${host}`;
}
