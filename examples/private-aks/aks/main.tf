# A private cluster and an Azure Bastion in one network. There is no VM to log in to.

resource "azurerm_resource_group" "main" {
  name     = "private-aks"
  location = "westeurope"
}

resource "azurerm_virtual_network" "main" {
  name                = "private-aks"
  resource_group_name = azurerm_resource_group.main.name
  location            = azurerm_resource_group.main.location
  address_space       = ["10.10.0.0/16"]
}

resource "azurerm_subnet" "nodes" {
  name                 = "nodes"
  resource_group_name  = azurerm_resource_group.main.name
  virtual_network_name = azurerm_virtual_network.main.name
  address_prefixes     = ["10.10.0.0/22"]
}

resource "azurerm_subnet" "bastion" {
  name                 = "AzureBastionSubnet"
  resource_group_name  = azurerm_resource_group.main.name
  virtual_network_name = azurerm_virtual_network.main.name
  address_prefixes     = ["10.10.4.0/26"]
}

resource "azurerm_public_ip" "bastion" {
  name                = "bastion"
  resource_group_name = azurerm_resource_group.main.name
  location            = azurerm_resource_group.main.location
  allocation_method   = "Static"
  sku                 = "Standard"
}

resource "azurerm_bastion_host" "main" {
  name                = "bastion"
  resource_group_name = azurerm_resource_group.main.name
  location            = azurerm_resource_group.main.location

  # A tunnel needs both.
  sku               = "Standard"
  tunneling_enabled = true

  ip_configuration {
    name                 = "main"
    subnet_id            = azurerm_subnet.bastion.id
    public_ip_address_id = azurerm_public_ip.bastion.id
  }
}

resource "azurerm_kubernetes_cluster" "main" {
  name                    = "private"
  resource_group_name     = azurerm_resource_group.main.name
  location                = azurerm_resource_group.main.location
  dns_prefix              = "private"
  private_cluster_enabled = true

  default_node_pool {
    name           = "system"
    vm_size        = "Standard_D2s_v5"
    node_count     = 1
    vnet_subnet_id = azurerm_subnet.nodes.id
  }

  identity {
    type = "SystemAssigned"
  }
}

output "bastion_id" {
  value = azurerm_bastion_host.main.id
}

output "cluster_id" {
  value = azurerm_kubernetes_cluster.main.id
}

output "host" {
  value = "https://${azurerm_kubernetes_cluster.main.private_fqdn}"
}

output "cluster_ca_certificate" {
  value     = base64decode(azurerm_kubernetes_cluster.main.kube_config[0].cluster_ca_certificate)
  sensitive = true
}

# The token of the cluster's local account, which azurerm calls a password.
output "token" {
  value     = azurerm_kubernetes_cluster.main.kube_config[0].password
  sensitive = true
}
