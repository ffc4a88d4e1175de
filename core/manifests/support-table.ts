/**
 * What becomes of every field: it is supported, or it gets a note, or it holds its declaration back. An empty or
 * `quiet` value changes nothing and gets no word. Limits that depend on a supported field's value are in checks/.
 */
export interface Support {
  /** Separated by spaces. */
  supported?: string;
  noted?: Record<string, Rule>;
  refused?: Record<string, Rule>;
}

export interface Rule {
  message: string;
  quiet(value: unknown): boolean;
}

function isEmpty(value: unknown): boolean {
  return value === "" || (value instanceof Object && Object.keys(value).length === 0);
}

/** Whether `value` says nothing that `model` does not. */
function isWithin(value: unknown, model: unknown): boolean {
  if (!(value instanceof Object && model instanceof Object)) return value === model;
  return Object.entries(value).every(([key, member]) => isWithin(member, Reflect.get(model, key)));
}

function rule(message: string, ...quietValues: unknown[]): Rule {
  return { message, quiet: (value) => isEmpty(value) || quietValues.some((model) => isWithin(value, model)) };
}

function unlessAll(message: string, isQuiet: (item: unknown) => boolean): Rule {
  return { message, quiet: (value) => Array.isArray(value) && value.every(isQuiet) };
}

function unsupported(feature: string, ...quietValues: unknown[]): Rule {
  return rule(`${feature} not supported. Remove it, or run this on a cluster`, ...quietValues);
}

const NO_SCHEDULER = "has no effect: nothing is scheduled on one node";
const ONLY_CRITICAL = "has no effect on one node, except to mark a pod as system-critical";
const NO_ACCOUNTS = "has no effect: there are no service accounts without a cluster";
const NO_VOLUME_CLASSES = rule("has no effect: a volume is a folder on this node");
const WINDOWS = rule("has no effect on Linux");
const OBJECT = "apiVersion kind metadata spec";
const HISTORY = { revisionHistoryLimit: rule("has no effect: to go back, put the old manifest back", 10) };

/** An API server adds these to every pod. */
const DEFAULT_TOLERATIONS = ["not-ready", "unreachable"].map((taint) => ({
  key: `node.kubernetes.io/${taint}`,
  operator: "Exists",
  effect: "NoExecute",
  tolerationSeconds: 300,
}));

const OTHER_VOLUME_TYPES = `awsElasticBlockStore azureDisk azureFile cephfs cinder csi ephemeral fc flexVolume flocker
  gcePersistentDisk gitRepo glusterfs iscsi photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos
  vsphereVolume`.split(/\s+/);

function otherVolumeType(type: string): [string, Rule] {
  const message = `${type} volumes are not supported. Use a persistentVolumeClaim, or a hostPath that the host has mounted`;
  return [type, { message, quiet: () => false }];
}

const OTHER_PERSISTENT_TYPES = OTHER_VOLUME_TYPES.filter((type) => !["ephemeral", "gitRepo"].includes(type));

function unusableVolume(feature: string, ...quietValues: unknown[]): Rule {
  return rule(
    `${feature} not supported, so no pod starts on this volume. Mount it on the host, and use hostPath`,
    ...quietValues,
  );
}

/** By the schema's type names. A test holds that every type within a supported field is here, whole. */
export const SUPPORT: Record<string, Support> = {
  ObjectMeta: {
    supported: "name generateName namespace labels annotations",
    noted: {
      finalizers: unlessAll("have no effect without a cluster", (name) => /kubernetes\.io\//.test(String(name))),
    },
  },

  Pod: { supported: OBJECT },
  PodTemplateSpec: { supported: "metadata spec" },
  PodSpec: {
    supported: `activeDeadlineSeconds containers dnsConfig dnsPolicy enableServiceLinks hostAliases hostIPC hostNetwork
      hostPID hostUsers hostname hostnameOverride imagePullSecrets initContainers nodeSelector resources restartPolicy
      securityContext setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds volumes`,
    noted: {
      affinity: rule(NO_SCHEDULER),
      automountServiceAccountToken: rule(NO_ACCOUNTS, false),
      nodeName: rule("has no effect: the pod runs on this node"),
      overhead: rule(NO_SCHEDULER),
      preemptionPolicy: rule(NO_SCHEDULER, "PreemptLowerPriority"),
      priority: rule(`${ONLY_CRITICAL} and to order evictions`, 0),
      priorityClassName: rule(ONLY_CRITICAL, "system-node-critical", "system-cluster-critical"),
      readinessGates: rule("have no effect: nothing sets their conditions without a cluster"),
      schedulerName: rule(NO_SCHEDULER, "default-scheduler"),
      serviceAccount: rule(NO_ACCOUNTS, "default"),
      serviceAccountName: rule(NO_ACCOUNTS, "default"),
      tolerations: unlessAll(NO_SCHEDULER, (item) => DEFAULT_TOLERATIONS.some((model) => isWithin(item, model))),
      topologySpreadConstraints: rule(NO_SCHEDULER),
    },
    refused: {
      ephemeralContainers: unsupported("ephemeral containers are"),
      os: unsupported("systems other than linux are", { name: "linux" }),
      resourceClaims: unsupported("resource claims are"),
      runtimeClassName: unsupported("runtime classes other than nvidia are", "nvidia"),
      schedulingGates: rule(
        "scheduling gates are not supported: nothing would lift them. Remove them to start the pod",
      ),
    },
  },
  HostAlias: { supported: "hostnames ip" },
  LocalObjectReference: { supported: "name" },
  PodDNSConfig: { supported: "nameservers options searches" },
  PodDNSConfigOption: { supported: "name value" },

  Container: {
    supported: `args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports readinessProbe
      resources restartPolicy restartPolicyRules securityContext startupProbe stdin stdinOnce terminationMessagePath
      terminationMessagePolicy tty volumeMounts workingDir`,
    noted: { resizePolicy: rule("has no effect: an edit replaces the pod") },
    refused: { volumeDevices: unsupported("block volumes are") },
  },
  ContainerRestartRule: { supported: "action exitCodes" },
  ContainerRestartRuleOnExitCodes: { supported: "operator values" },
  ContainerPort: { supported: "containerPort hostIP hostPort name protocol" },
  ResourceRequirements: { supported: "limits requests", refused: { claims: unsupported("resource claims are") } },
  VolumeMount: { supported: "mountPath mountPropagation name readOnly recursiveReadOnly subPath subPathExpr" },

  EnvVar: { supported: "name value valueFrom" },
  EnvVarSource: { supported: "configMapKeyRef fieldRef fileKeyRef resourceFieldRef secretKeyRef" },
  FileKeySelector: { supported: "key optional path volumeName" },
  EnvFromSource: { supported: "configMapRef prefix secretRef" },
  ConfigMapEnvSource: { supported: "name optional" },
  SecretEnvSource: { supported: "name optional" },
  ConfigMapKeySelector: { supported: "key name optional" },
  SecretKeySelector: { supported: "key name optional" },
  ObjectFieldSelector: { supported: "apiVersion fieldPath" },
  ResourceFieldSelector: { supported: "containerName divisor resource" },

  Probe: {
    supported: `exec failureThreshold grpc httpGet initialDelaySeconds periodSeconds successThreshold tcpSocket
      terminationGracePeriodSeconds timeoutSeconds`,
  },
  Lifecycle: { supported: "postStart preStop stopSignal" },
  LifecycleHandler: {
    supported: "exec httpGet sleep",
    noted: { tcpSocket: rule("always fails as a hook, as on Kubernetes. Use exec, httpGet or sleep") },
  },
  ExecAction: { supported: "command" },
  GRPCAction: { supported: "port service" },
  HTTPGetAction: { supported: "host httpHeaders path port scheme" },
  HTTPHeader: { supported: "name value" },
  SleepAction: { supported: "seconds" },
  TCPSocketAction: { supported: "host port" },

  PodSecurityContext: {
    supported: `appArmorProfile fsGroup fsGroupChangePolicy runAsGroup runAsNonRoot runAsUser seccompProfile
      seLinuxOptions supplementalGroups sysctls`,
    noted: { seLinuxChangePolicy: rule("has no effect: volumes are not relabelled"), windowsOptions: WINDOWS },
    refused: { supplementalGroupsPolicy: unsupported("the Strict policy is", "Merge") },
  },
  SecurityContext: {
    supported: `allowPrivilegeEscalation appArmorProfile capabilities privileged readOnlyRootFilesystem runAsGroup
      runAsNonRoot runAsUser seccompProfile seLinuxOptions`,
    noted: { windowsOptions: WINDOWS },
    refused: { procMount: unsupported("an unmasked /proc is", "Default") },
  },
  AppArmorProfile: { supported: "localhostProfile type" },
  Capabilities: { supported: "add drop" },
  SeccompProfile: { supported: "localhostProfile type" },
  SELinuxOptions: { supported: "level role type user" },
  Sysctl: { supported: "name value" },

  Volume: {
    supported: "configMap downwardAPI emptyDir hostPath image name nfs persistentVolumeClaim projected secret",
    refused: Object.fromEntries(OTHER_VOLUME_TYPES.map(otherVolumeType)),
  },
  ConfigMapVolumeSource: { supported: "defaultMode items name optional" },
  DownwardAPIVolumeSource: { supported: "defaultMode items" },
  EmptyDirVolumeSource: { supported: "medium sizeLimit" },
  HostPathVolumeSource: { supported: "path type" },
  ImageVolumeSource: { supported: "pullPolicy reference" },
  NFSVolumeSource: { supported: "path readOnly server" },
  PersistentVolumeClaimVolumeSource: { supported: "claimName readOnly" },
  ProjectedVolumeSource: { supported: "defaultMode sources" },
  SecretVolumeSource: { supported: "defaultMode items optional secretName" },
  VolumeProjection: {
    supported: "configMap downwardAPI secret",
    noted: { serviceAccountToken: rule("is left out: there are no service accounts without a cluster") },
    refused: {
      clusterTrustBundle: unsupported("trust bundles are"),
      podCertificate: unsupported("pod certificates are"),
    },
  },
  ConfigMapProjection: { supported: "items name optional" },
  DownwardAPIProjection: { supported: "items" },
  SecretProjection: { supported: "items name optional" },
  DownwardAPIVolumeFile: { supported: "fieldRef mode path resourceFieldRef" },
  KeyToPath: { supported: "key mode path" },

  ConfigMap: {
    supported: "apiVersion binaryData data kind metadata immutable",
  },
  Secret: {
    supported: "apiVersion data kind metadata stringData type immutable",
  },

  PersistentVolumeClaim: { supported: OBJECT },
  PersistentVolumeClaimSpec: {
    supported: "resources selector storageClassName volumeName",
    noted: {
      accessModes: unlessAll(
        "ReadOnlyMany is not enforced: any pod on this node may write",
        (mode) => mode !== "ReadOnlyMany",
      ),
      volumeAttributesClassName: NO_VOLUME_CLASSES,
    },
    refused: {
      dataSource: unsupported("filling a claim from a source is"),
      dataSourceRef: unsupported("filling a claim from a source is"),
      volumeMode: unsupported("block volumes are", "Filesystem"),
    },
  },
  // The request picks a PersistentVolume. That it is no limit is told once, when the claim is new.
  VolumeResourceRequirements: {
    supported: "requests",
    noted: { limits: rule("are not enforced: the claim may use all of its disk") },
  },

  PersistentVolume: { supported: OBJECT },
  PersistentVolumeSpec: {
    supported: "accessModes capacity claimRef hostPath local mountOptions nfs nodeAffinity storageClassName",
    noted: {
      ...Object.fromEntries(OTHER_PERSISTENT_TYPES.map((type) => [type, unusableVolume(`${type} volumes are`)])),
      persistentVolumeReclaimPolicy: rule(
        "has no effect: podwright never deletes a PersistentVolume's files",
        "Retain",
      ),
      volumeAttributesClassName: NO_VOLUME_CLASSES,
      volumeMode: unusableVolume("block volumes are", "Filesystem"),
    },
  },
  LocalVolumeSource: { supported: "path", noted: { fsType: rule("has no effect: the path must be a folder") } },
  // The other members of an exported claimRef tell of the cluster that it came from.
  ObjectReference: { supported: "apiVersion fieldPath kind name namespace resourceVersion uid" },
  VolumeNodeAffinity: { supported: "required" },
  NodeSelector: { supported: "nodeSelectorTerms" },
  NodeSelectorTerm: { supported: "matchExpressions matchFields" },
  NodeSelectorRequirement: { supported: "key operator values" },

  Service: { supported: OBJECT },
  ServiceSpec: {
    // On one node all traffic is local, and a client from outside keeps its address under either policy.
    supported: `allocateLoadBalancerNodePorts clusterIP clusterIPs externalIPs externalName externalTrafficPolicy
      healthCheckNodePort internalTrafficPolicy loadBalancerClass loadBalancerIP loadBalancerSourceRanges ports
      publishNotReadyAddresses selector sessionAffinity sessionAffinityConfig trafficDistribution type`,
    noted: {
      ipFamilies: rule("have no effect: Services are IPv4 only", ["IPv4"]),
      ipFamilyPolicy: rule("has no effect: Services are IPv4 only", "SingleStack"),
    },
  },
  SessionAffinityConfig: { supported: "clientIP" },
  ClientIPConfig: { supported: "timeoutSeconds" },
  ServicePort: { supported: "appProtocol name nodePort port protocol targetPort" },
  // Zones, nodes and references tell of the cluster that an export came from.
  Endpoints: { supported: "apiVersion kind metadata subsets" },
  EndpointSubset: { supported: "addresses notReadyAddresses ports" },
  EndpointAddress: { supported: "hostname ip nodeName targetRef" },
  EndpointPort: { supported: "appProtocol name port protocol" },
  EndpointSlice: { supported: "addressType apiVersion endpoints kind metadata ports" },
  Endpoint: { supported: "addresses conditions deprecatedTopology hints hostname nodeName targetRef zone" },
  EndpointConditions: { supported: "ready serving terminating" },
  EndpointHints: { supported: "forNodes forZones" },
  ForNode: { supported: "name" },
  ForZone: { supported: "name" },
  EndpointSlicePort: { supported: "appProtocol name port protocol" },

  Namespace: { supported: OBJECT },
  // A Namespace is only its labels, so its deletion has nothing to wait for.
  NamespaceSpec: { supported: "finalizers" },
  NetworkPolicy: { supported: OBJECT },
  NetworkPolicySpec: { supported: "egress ingress podSelector policyTypes" },
  NetworkPolicyIngressRule: { supported: "from ports" },
  NetworkPolicyEgressRule: { supported: "ports to" },
  NetworkPolicyPeer: { supported: "ipBlock namespaceSelector podSelector" },
  NetworkPolicyPort: { supported: "endPort port protocol" },
  IPBlock: { supported: "cidr except" },
  LabelSelector: { supported: "matchExpressions matchLabels" },
  LabelSelectorRequirement: { supported: "key operator values" },
  Deployment: { supported: OBJECT },
  DeploymentSpec: {
    supported: "minReadySeconds paused progressDeadlineSeconds replicas selector strategy template",
    noted: HISTORY,
  },
  DeploymentStrategy: { supported: "rollingUpdate type" },
  RollingUpdateDeployment: { supported: "maxSurge maxUnavailable" },
  ReplicaSet: { supported: OBJECT },
  ReplicaSetSpec: { supported: "minReadySeconds replicas selector template" },
  DaemonSet: { supported: OBJECT },
  DaemonSetSpec: { supported: "minReadySeconds selector template updateStrategy", noted: HISTORY },
  DaemonSetUpdateStrategy: { supported: "rollingUpdate type" },
  RollingUpdateDaemonSet: { supported: "maxSurge maxUnavailable" },
  StatefulSet: { supported: OBJECT },
  StatefulSetSpec: {
    supported: `minReadySeconds ordinals persistentVolumeClaimRetentionPolicy podManagementPolicy replicas selector
      serviceName template updateStrategy volumeClaimTemplates`,
    noted: HISTORY,
  },
  StatefulSetPersistentVolumeClaimRetentionPolicy: {
    supported: "whenScaled",
    noted: { whenDeleted: rule("has no effect: add --volumes to sync --delete to remove the claims' data", "Retain") },
  },
  StatefulSetUpdateStrategy: { supported: "rollingUpdate type" },
  RollingUpdateStatefulSetStrategy: {
    supported: "partition",
    noted: { maxUnavailable: rule("has no effect: the pods are updated one at a time", 1) },
  },
  StatefulSetOrdinals: { supported: "start" },
  Job: { supported: OBJECT },
  JobSpec: {
    // A pod is replaced once it has stopped, which either podReplacementPolicy allows.
    supported: `activeDeadlineSeconds backoffLimit backoffLimitPerIndex completionMode completions manualSelector
      maxFailedIndexes parallelism podFailurePolicy podReplacementPolicy selector successPolicy suspend template ttlSecondsAfterFinished`,
    noted: {
      managedBy: rule("has no effect without a cluster", "kubernetes.io/job-controller"),
    },
  },
  PodFailurePolicy: { supported: "rules" },
  PodFailurePolicyRule: { supported: "action onExitCodes onPodConditions" },
  PodFailurePolicyOnExitCodesRequirement: { supported: "containerName operator values" },
  PodFailurePolicyOnPodConditionsPattern: { supported: "status type" },
  SuccessPolicy: { supported: "rules" },
  SuccessPolicyRule: { supported: "succeededCount succeededIndexes" },
  CronJob: { supported: OBJECT },
  CronJobSpec: {
    supported: `concurrencyPolicy failedJobsHistoryLimit jobTemplate schedule startingDeadlineSeconds
      successfulJobsHistoryLimit suspend timeZone`,
  },
  JobTemplateSpec: { supported: "metadata spec" },
};
