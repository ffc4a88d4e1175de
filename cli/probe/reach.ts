import { isIP } from "node:net";
import { Failure } from "../../core/lib/errors";
import { printable } from "../../core/lib/text";
import { DIRECTIONS } from "../../core/model/network-policy";
import type { Destination, PolicyVerdict, ReachReport, ReachRequest } from "../../core/model/reach";
import { hostAndPort } from "../../core/probes/connection";
import type { Paint } from "../output";
import { formatFields, indent, type LabelledValue, listField } from "../status/table";

const TARGET = /^(?:\[(.+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*\.?)):(\d{1,5})(?:\/(tcp|udp))?$/i;

/** Parses the value of `--to`, such as `db:5432`, `[fd00::1]:80` or `dns:53/udp`. */
export function parseTarget(text: string): Omit<ReachRequest, "timeoutMs"> {
  const [, address, name, digits, protocol = "TCP"] = TARGET.exec(text) ?? [];
  const [host, port] = [address && isIP(address) ? address : name, Number(digits)];
  if (host && port >= 1 && port <= 65_535) return { host, port, protocol: /udp/i.test(protocol) ? "UDP" : "TCP" };
  throw new Failure("usage", `--to takes a name or an address with a port, such as db:5432, not "${printable(text)}"`);
}

const isAllowed = ({ egress, ingress }: Destination): boolean => egress.allowed && ingress.allowed;

/** A Service passes only if the policies allow all of its pods, since a connection may go to any of them. */
export function hasPassed({ lookUp, destinations, connection }: ReachReport): boolean {
  return !lookUp?.error && !connection?.error && destinations.length > 0 && destinations.every(isAllowed);
}

export function formatReach(pod: string, request: ReachRequest, report: ReachReport, paint: Paint): string[] {
  const { lookUp, service, destinations, connection } = report;
  const name =
    lookUp && `${request.host}${lookUp.address ? ` is ${lookUp.address}` : `: ${lookUp.error}`} (from ${lookUp.by})`;
  const alike = Map.groupBy(destinations, ({ port, egress, ingress }) => JSON.stringify([port, egress, ingress]));
  const untried = lookUp?.error ? undefined : "not tried, since UDP has none";
  const fields: LabelledValue[] = [
    ["Name", name],
    ["Service", service && `${service}${destinations.length === 0 ? ", which has no ready pod for that port" : ""}`],
    ...[...alike.values()].flatMap((group) => destinationFields(group, lookUp?.error ? "Name server" : "Leads to")),
    ["Connection", connection ? (connection.error ?? `opened in ${connection.durationMs}ms`) : untried],
    ["Hint", hintFor(report)],
  ];
  const verdict = hasPassed(report) ? paint("green", "passed") : paint("red", "failed");
  const title = `${pod} to ${hostAndPort(request)}/${request.protocol}:`;
  return [`${paint("bold", printable(title))} ${verdict}`, ...indent(formatFields(fields, paint))];
}

/** The destinations of a group have the same port and the same verdicts. */
function destinationFields(group: Destination[], label: string): LabelledValue[] {
  const places = group.map(
    ({ pod, address, port }) => `${pod ? `pod ${pod} at ` : ""}${hostAndPort({ host: address, port })}`,
  );
  const verdicts = group
    .slice(0, 1)
    .flatMap((first) =>
      DIRECTIONS.toReversed().map(
        (direction): LabelledValue => [direction === "egress" ? "Egress" : "Ingress", verdictText(first[direction])],
      ),
    );
  return [...listField(label, places), ...verdicts];
}

function verdictText({ allowed, isolatedBy, allowedBy }: PolicyVerdict): string {
  if (allowedBy) return `allowed by NetworkPolicy ${allowedBy.policy}, ${allowedBy.rule}`;
  return allowed
    ? "allowed, since no policy applies"
    : `blocked: no rule of NetworkPolicy ${isolatedBy.join(" or ")} allows it`;
}

function hintFor({ destinations, connection }: ReachReport): string | undefined {
  if (!connection || destinations.length === 0) return undefined;
  if (!connection.error && !destinations.some(isAllowed))
    return "The policies are not in force. A `podwright sync` writes their rules, or says why it cannot.";
  if (!connection.error || !destinations.every(isAllowed)) return undefined;
  return connection.error.endsWith("refused")
    ? "No policy blocks it. Nothing listens on that port, or the server listens only on 127.0.0.1."
    : "No policy blocks it. Look at the destination, and at the machine's own firewall.";
}
