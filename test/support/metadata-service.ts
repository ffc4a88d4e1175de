import type { CloudProvider } from "../../core/model/registration";

const AWS: Record<string, string> = {
  "/latest/meta-data/placement/availability-zone": "us-west-2-lax-1a",
  "/latest/meta-data/placement/region": "us-west-2",
  "/latest/meta-data/instance-type": "t3.small",
  "/latest/meta-data/instance-id": "i-0abc",
};
const GCE: Record<string, string> = {
  "/computeMetadata/v1/instance/zone": "projects/123/zones/europe-west1-b",
  "/computeMetadata/v1/instance/machine-type": "projects/123/machineTypes/e2-small",
  "/computeMetadata/v1/instance/name": "vm-1",
  "/computeMetadata/v1/project/project-id": "shop",
};
export const AZURE_COMPUTE = {
  location: "WestEurope",
  zone: "2",
  platformFaultDomain: "0",
  vmSize: "Standard_B2s",
  resourceId: "/subscriptions/s/resourceGroups/Shop/providers/Microsoft.Compute/virtualMachines/Vm1",
};

const reply = (text: string | undefined) => new Response(text, { status: text === undefined ? 404 : 200 });
const refusal = (status: number) => new Response(null, { status });

/** Each insists on the headers that its original does. */
export const METADATA_SERVICES: Record<CloudProvider, (request: Request) => Response> = {
  aws({ url, method, headers }) {
    const { pathname } = new URL(url);
    if (pathname === "/latest/api/token")
      return method === "PUT" && headers.has("X-aws-ec2-metadata-token-ttl-seconds") ? reply("AQAE==") : refusal(400);
    return headers.get("X-aws-ec2-metadata-token") === "AQAE==" ? reply(AWS[pathname]) : refusal(401);
  },
  gce: ({ url, headers }) =>
    headers.get("Metadata-Flavor") === "Google" ? reply(GCE[new URL(url).pathname]) : refusal(403),
  azure({ url, headers }) {
    const { pathname, searchParams } = new URL(url);
    if (headers.get("Metadata") !== "true" || !searchParams.has("api-version")) return refusal(400);
    return pathname === "/metadata/instance/compute" ? Response.json(AZURE_COMPUTE) : refusal(404);
  },
};

/** A stand-in for a cloud's metadata service, on loopback. Declare it with `using`. */
export function metadataService(fetch: (request: Request) => Response | Promise<Response>) {
  const server = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch });
  return { url: `http://127.0.0.1:${server.port}/`, [Symbol.dispose]: () => void server.stop(true) };
}
