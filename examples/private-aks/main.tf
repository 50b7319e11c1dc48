terraform {
  required_providers {
    jumphost   = { source = "terraform.local/local/jumphost" }
    azurerm    = { source = "hashicorp/azurerm", version = "~> 4.0" }
    kubernetes = { source = "hashicorp/kubernetes", version = "~> 3.0" }
  }
}

# Both this and jumphost take their credentials from the ARM_ variables, or from `az login`.
provider "azurerm" {
  features {}
}

module "aks" {
  source = "./aks"
}

resource "jumphost_azure_bastion" "aks" {
  url = module.aks.host

  azure_bastion {
    bastion_id = module.aks.bastion_id
    target_id  = module.aks.cluster_id
  }
}

provider "kubernetes" {
  host                   = jumphost_azure_bastion.aks.local_url
  tls_server_name        = jumphost_azure_bastion.aks.tls_server_name
  cluster_ca_certificate = module.aks.cluster_ca_certificate
  token                  = module.aks.token
}

resource "kubernetes_config_map_v1" "cluster_info" {
  metadata {
    name = "cluster-info"
  }

  data = {
    reached_through = "Azure Bastion"
  }
}
