import type { LinkedService } from "../model/manifest";

const known = new WeakMap<LinkedService[], ReadonlyMap<string, string>>();

/** Returns the variables by which Kubernetes tells containers of Services, Docker's old link variables included. */
export function serviceVariables(services: LinkedService[]): ReadonlyMap<string, string> {
  return known.getOrInsertComputed(services, () => {
    const latest = new Map(services.map((service) => [service.name, service]));
    return new Map([...latest.values()].flatMap(variablesOf));
  });
}

function variablesOf({ name, ip, ports }: LinkedService): [string, string][] {
  const prefix = variableName(name);
  const host = ip.includes(":") ? `[${ip}]` : ip;
  const variables: [string, string][] = [[`${prefix}_SERVICE_HOST`, ip]];
  for (const [index, { name: portName, port, protocol = "TCP" }] of ports.entries()) {
    const url = `${protocol.toLowerCase()}://${host}:${port}`;
    const link = `${prefix}_PORT_${port}_${protocol}`;
    if (index === 0) variables.push([`${prefix}_SERVICE_PORT`, String(port)], [`${prefix}_PORT`, url]);
    if (portName) variables.push([`${prefix}_SERVICE_PORT_${variableName(portName)}`, String(port)]);
    variables.push(
      [link, url],
      [`${link}_PROTO`, protocol.toLowerCase()],
      [`${link}_PORT`, String(port)],
      [`${link}_ADDR`, ip],
    );
  }
  return variables;
}

function variableName(name: string): string {
  return name.toUpperCase().replaceAll("-", "_");
}
