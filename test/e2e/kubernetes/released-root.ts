// The root from which version 0.2.0 wrote its states in test/fixtures, with the routes that 0.1.0 lacked. Those are never
// to be edited, and so neither is this: whatever differs from test to test comes from the environment.
import { INSTANCE, startAws } from '../../support/aws.ts';
import { createWorkspace, isolateExcept, startSshd } from '../../support/index.ts';

const ROOT_OF_0_2 = `
  provider "jumphost" {
    aws_ssm { instance_id = "i-0123456789abcdef0" }
    kubernetes { config_path = "kubeconfig" }
  }

  resource "jumphost_ssm" "web" { url = "http://localhost" }
  data "jumphost_ssm" "web" {
    name = "data"
    url  = "http://localhost"
    aws_ssm { instance_id = "i-0123456789abcdef0" }
  }
  resource "jumphost_kubernetes" "web" { url = "http://web.default.svc" }
  resource "jumphost_socks" "network" { allow = ["10.0.0.0/16"] }

  locals { tunnels = [jumphost_ssm.web, data.jumphost_ssm.web, jumphost_kubernetes.web] }
  data "http" "web" {
    count = 3
    url   = "\${local.tunnels[count.index].local_url}/\${count.index}"
  }
  output "ids" { value = [for tunnel in local.tunnels : tunnel.id] }
  output "ports" { value = [[for tunnel in local.tunnels : tunnel.local_port], jumphost_socks.network.local_port] }
`;

/** The ports in those states are fixed, so Terraform runs in a network of its own. */
export async function workspaceOfRelease({ cluster, web }, core) {
  const sshd = await startSshd();
  const aws = await startAws({
    Instances: { [INSTANCE]: { Hosts: [cluster.api.hostname], Ports: { 22: sshd.port, 80: web.port } } },
  });
  const kubeconfig = cluster.kubeconfig(undefined, {
    server: cluster.api.endpoint,
    'tls-server-name': undefined,
  });
  const env = {
    ...aws.env,
    JUMPHOST_USERNAME: sshd.username,
    JUMPHOST_PRIVATE_KEY_FILE: sshd.key.file,
  };
  const workspace = await createWorkspace(
    { 'main.tf': ROOT_OF_0_2, kubeconfig },
    { core, env, providers: ['http'] },
  );
  workspace.wrapper = await isolateExcept(Number(new URL(aws.tlsUrl).port));
  return workspace;
}
