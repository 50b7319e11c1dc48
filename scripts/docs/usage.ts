export type Form = 'resource' | 'data' | 'ephemeral';

export const PROVIDER_USAGE = `terraform {
  required_providers {
    jumphost = { source = "terraform.local/local/jumphost" }
  }
}

provider "jumphost" {
  hostname = "bastion.example.com"
  username = "deploy"
}`;

/** A block's example, given its form and the prefix with which other blocks refer to it. */
const USAGE: Readonly<Record<string, (form: Form, prefix: string) => string>> = {
  jumphost_ssh: (form, prefix) => `${form} "jumphost_ssh" "api" {
  url = "https://api.cluster.internal"
}

provider "kubernetes" {
  host            = ${prefix}jumphost_ssh.api.local_url
  tls_server_name = ${prefix}jumphost_ssh.api.tls_server_name
}`,

  jumphost_socks: (form, prefix) => `${form} "jumphost_socks" "network" {
  allow = ["*.cluster.internal", "10.0.0.0/16"]
}

provider "kubernetes" {
  host      = "https://api.cluster.internal"
  proxy_url = ${prefix}jumphost_socks.network.socks5_url
}`,

  jumphost_reverse: (form) => `${form} "jumphost_reverse" "artifacts" {
  remote_port = 8080
  port        = 3000
}`,

  jumphost_ssm: (form, prefix) => `${form} "jumphost_ssm" "api" {
  url = "https://api.cluster.internal"

  aws_ssm {
    instance_id = "i-0123456789abcdef0"
    profile     = "production"
  }
}

provider "kubernetes" {
  host            = ${prefix}jumphost_ssm.api.local_url
  tls_server_name = ${prefix}jumphost_ssm.api.tls_server_name
}`,

  jumphost_iap: (form, prefix) => `${form} "jumphost_iap" "api" {
  port = 6443

  gcp_iap {
    project  = "my-project"
    zone     = "europe-west1-b"
    instance = "k3s"
  }
}

provider "kubernetes" {
  host = "https://\${${prefix}jumphost_iap.api.local_address}"
}`,

  jumphost_azure_bastion: (form, prefix) => `${form} "jumphost_azure_bastion" "aks" {
  url = "https://private.privatelink.westeurope.azmk8s.io"

  azure_bastion {
    bastion_id = "/subscriptions/0000/resourceGroups/main/providers/Microsoft.Network/bastionHosts/hub"
    target_id  = "/subscriptions/0000/resourceGroups/main/providers/Microsoft.ContainerService/managedClusters/private"
  }
}

provider "kubernetes" {
  host            = ${prefix}jumphost_azure_bastion.aks.local_url
  tls_server_name = ${prefix}jumphost_azure_bastion.aks.tls_server_name
}`,

  jumphost_kubernetes: (form, prefix) => `${form} "jumphost_kubernetes" "vault" {
  namespace = "vault"
  service   = "vault-active"
  port      = 8200

  kubernetes {
    config_path    = "~/.kube/config"
    config_context = "production"
  }
}

locals {
  vault_address = "https://\${${prefix}jumphost_kubernetes.vault.local_address}"
}`,

  jumphost_close: (form, prefix) => `${form} "jumphost_ssh" "web" {
  url = "http://web.internal"
}

data "http" "health" {
  url = "\${${prefix}jumphost_ssh.web.local_url}/health"
}

${form} "jumphost_close" "web" {
  tunnel_id  = ${prefix}jumphost_ssh.web.id
  depends_on = [data.http.health]
}`,
};

export function usageOf(type: string, form: Form): string {
  const usage = USAGE[type];
  if (!usage) throw new Error(`scripts/docs/usage.ts has no example of ${type}.`);
  return usage(form, form === 'resource' ? '' : `${form}.`);
}
