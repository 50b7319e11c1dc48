terraform {
  required_providers {
    jumphost   = { source = "terraform.local/local/jumphost" }
    aws        = { source = "hashicorp/aws", version = "~> 6.0" }
    helm       = { source = "hashicorp/helm", version = "~> 3.0" }
    kubernetes = { source = "hashicorp/kubernetes", version = "~> 3.0" }
  }
}

provider "jumphost" {
  hostname = var.bastion_hostname
  username = "ec2-user"
}

module "eks" {
  source = "./eks"

  name                      = var.name
  subnet_ids                = var.subnet_ids
  bastion_security_group_id = var.bastion_security_group_id
}

# A resource, since its address stays known while the cluster has changes pending.
resource "jumphost_ssh" "eks" {
  url = module.eks.cluster_endpoint
}

locals {
  cluster_ca = base64decode(module.eks.cluster_certificate_authority_data)
}

provider "kubernetes" {
  host                   = jumphost_ssh.eks.local_url
  tls_server_name        = jumphost_ssh.eks.tls_server_name
  cluster_ca_certificate = local.cluster_ca
  token                  = module.eks.token
}

provider "helm" {
  kubernetes = {
    host                   = jumphost_ssh.eks.local_url
    tls_server_name        = jumphost_ssh.eks.tls_server_name
    cluster_ca_certificate = local.cluster_ca
    token                  = module.eks.token
  }
}

resource "kubernetes_config_map_v1" "aws_auth" {
  metadata {
    name      = "aws-auth"
    namespace = "kube-system"
  }

  data = {
    mapRoles = yamlencode([{
      rolearn  = var.node_role_arn
      username = "system:node:{{EC2PrivateDNSName}}"
      groups   = ["system:bootstrappers", "system:nodes"]
    }])
  }
}

resource "helm_release" "cluster_info" {
  name  = "cluster-info"
  chart = "${path.module}/chart"
  set   = [{ name = "clusterName", value = module.eks.cluster_name }]
}
