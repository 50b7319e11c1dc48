// The root from which version 0.3.0 wrote its states in test/fixtures. Those are never to be edited, and so neither is
// this: whatever differs from test to test comes from the environment and from HOME.
import { readFileSync } from 'node:fs';
import { INSTANCE, startAws } from '../../support/aws.ts';
import { startAzure } from '../../support/azure.ts';
import { scratchFile } from '../../support/credentials.ts';
import { startGoogle } from '../../support/google.ts';
import { createWorkspace, isolateExcept, startSshd } from '../../support/index.ts';
import { writeFiles } from '../../support/machine.ts';

const ROOT_OF_0_3 = `
  locals { azure = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/main/providers" }

  provider "jumphost" {
    access = "machine"
    aws_ssm { instance_id = "i-0123456789abcdef0" }
    kubernetes { config_path = "kubeconfig" }
  }
  provider "jumphost" {
    alias    = "ssh"
    hostname = "bastion"
  }

  resource "jumphost_ssm" "web" { url = "http://localhost" }
  resource "jumphost_kubernetes" "web" { url = "http://web.default.svc" }
  # The port of another tunnel is a target that is the same in every test.
  resource "jumphost_ssh" "web" {
    provider = jumphost.ssh
    url      = "http://localhost:\${jumphost_ssm.web.local_port}"
  }
  resource "jumphost_iap" "web" {
    url = "http://localhost"
    gcp_iap { instance = "projects/my-project/zones/europe-west1-b/instances/bastion" }
  }
  resource "jumphost_azure_bastion" "web" {
    url = "http://localhost"
    azure_bastion {
      bastion_id = "\${local.azure}/Microsoft.Network/bastionHosts/hub"
      target_id  = "\${local.azure}/Microsoft.Compute/virtualMachines/jumpbox"
    }
  }
  resource "jumphost_socks" "network" {
    provider = jumphost.ssh
    allow    = ["10.0.0.0/16"]
  }
  resource "jumphost_reverse" "back" {
    provider    = jumphost.ssh
    port        = 9
    remote_port = 9000
  }
  data "jumphost_ssm" "web" {
    name = "data"
    url  = "http://localhost"
  }
  resource "jumphost_close" "data" {
    tunnel_id  = data.jumphost_ssm.web.id
    depends_on = [data.http.web]
  }

  locals {
    tunnels = {
      azure      = jumphost_azure_bastion.web
      data       = data.jumphost_ssm.web
      iap        = jumphost_iap.web
      kubernetes = jumphost_kubernetes.web
      ssh        = jumphost_ssh.web
      ssm        = jumphost_ssm.web
    }
  }
  data "http" "web" {
    for_each = toset(["azure", "data", "iap", "kubernetes", "ssh", "ssm"])
    url      = "\${local.tunnels[each.key].local_url}/\${each.key}"
  }
  output "ids" { value = [for tunnel in local.tunnels : tunnel.id] }
  output "ports" { value = [[for tunnel in local.tunnels : tunnel.local_port], jumphost_socks.network.local_port] }
`;

const portOf = (url: string) => Number(new URL(url).port);

/** The ports in those states are fixed, so Terraform and sshd run in a network of their own. */
export async function workspaceWithEveryType({ cluster, web }, core) {
  const [aws, google, azure] = await Promise.all([
    startAws({ Instances: { [INSTANCE]: { Hosts: [cluster.api.hostname], Ports: { 80: web.port } } } }),
    startGoogle(),
    startAzure({ ports: { 80: web.port } }),
  ]);
  google.world.instance.ports = { 80: web.port };
  const clouds = [portOf(aws.tlsUrl), google.wire.port, portOf(azure.url), azure.bastionPort];
  const wrapper = await isolateExcept(...clouds);
  const sshd = await startSshd({ wrapper });

  const authorities = [google.env, azure.env].map(({ SSL_CERT_FILE }) => readFileSync(SSL_CERT_FILE, 'utf8'));
  const env = {
    ...aws.env,
    ...google.keyEnv,
    ...azure.env,
    SSL_CERT_FILE: scratchFile(authorities.join('')),
    NO_PROXY: 'localhost,127.0.0.1',
  };
  const kubeconfig = cluster.kubeconfig(undefined, {
    server: cluster.api.endpoint,
    'tls-server-name': undefined,
  });
  const workspace = await createWorkspace(
    { 'main.tf': ROOT_OF_0_3, kubeconfig },
    { core, env, providers: ['http'] },
  );
  // A key in known_hosts wins over the one that the state remembers.
  writeFiles(workspace.home, {
    '.ssh/id_ed25519': sshd.key.privateKey,
    '.ssh/config': `HostName 127.0.0.1\nPort ${sshd.port}\nHostKeyAlias bastion\n`,
    '.ssh/known_hosts': `bastion ${sshd.hostKey.publicKey}\n`,
  });
  workspace.wrapper = wrapper;
  return workspace;
}
