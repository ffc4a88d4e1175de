import type { CloudProvider, Placement } from "../../model/registration";

export interface MetadataRequest {
  method?: "PUT";
  path: string;
  headers: Record<string, string>;
}

type Ask = (request: MetadataRequest) => Promise<string>;

const LINK_LOCAL = "http://169.254.169.254";
const LABEL_VALUE = /^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;

/** Labels and provider IDs are spelled as each provider's own cloud controller spells them. */
export const PROVIDERS: Record<CloudProvider, { url: string; read(ask: Ask): Promise<Placement> }> = {
  aws: { url: LINK_LOCAL, read: aws },
  gce: { url: "http://metadata.google.internal", read: gce },
  azure: { url: LINK_LOCAL, read: azure },
};

async function aws(ask: Ask): Promise<Placement> {
  const lifetime = { "X-aws-ec2-metadata-token-ttl-seconds": "60" };
  const token = await ask({ method: "PUT", path: "/latest/api/token", headers: lifetime });
  if (!/^[!-~]+$/.test(token)) throw new Error("it gave no usable session token");
  const get = (key: string): Promise<string> =>
    ask({ path: `/latest/meta-data/${key}`, headers: { "X-aws-ec2-metadata-token": token } });
  const zone = word("zone", await get("placement/availability-zone"));
  return {
    zone,
    region: word("region", await get("placement/region")),
    instanceType: word("instance type", await get("instance-type")),
    providerID: `aws:///${zone}/${word("instance ID", await get("instance-id"))}`,
  };
}

async function gce(ask: Ask): Promise<Placement> {
  const get = (key: string): Promise<string> =>
    ask({ path: `/computeMetadata/v1/${key}`, headers: { "Metadata-Flavor": "Google" } });
  // The zone and the machine type come as projects/NUMBER/zones/ZONE and projects/NUMBER/machineTypes/TYPE.
  const zone = word("zone", (await get("instance/zone")).split("/").at(-1));
  const instanceType = word("machine type", (await get("instance/machine-type")).split("/").at(-1));
  // An old project's ID may begin with a domain and a colon.
  const project = word("project ID", await get("project/project-id"), /^[-\w.:]{1,300}$/);
  const name = word("instance name", await get("instance/name"));
  return { zone, region: zone.replace(/-[^-]+$/, ""), instanceType, providerID: `gce://${project}/${zone}/${name}` };
}

async function azure(ask: Ask): Promise<Placement> {
  const text = await ask({ path: "/metadata/instance/compute?api-version=2021-02-01", headers: { Metadata: "true" } });
  const compute = jsonObject(text);
  const region = word("location", compute.location).toLowerCase();
  const resource = word("resource ID", compute.resourceId, /^\/subscriptions\/[^\s\p{Cc}]{1,1000}$/u);
  return {
    region,
    // Outside availability zones, the fault domain takes the zone's place.
    zone: compute.zone
      ? word("zone", `${region}-${word("zone", compute.zone)}`)
      : word("fault domain", compute.platformFaultDomain),
    instanceType: word("VM size", compute.vmSize),
    providerID: `azure://${resource.replace(/(?<=\/resourceGroups\/)[^/]+/, (group) => group.toLowerCase())}`,
  };
}

function jsonObject(text: string): Record<string, unknown> {
  try {
    return { ...JSON.parse(text) };
  } catch {
    throw new Error("its answer is not JSON");
  }
}

function word(what: string, value: unknown, shape = LABEL_VALUE): string {
  if (typeof value === "string" && shape.test(value)) return value;
  throw new Error(`it gave no usable ${what}`);
}
