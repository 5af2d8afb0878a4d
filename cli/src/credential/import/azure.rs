//! Azure: what `az ad sp create-for-rbac` prints, with or without `--json-auth`.

use anyhow::{Context, Result, bail};
use nave_crds::cloud::AzureEndpoint;
use serde::Deserialize;

use super::{Imported, Source};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Principal {
    #[serde(alias = "appId")]
    client_id: Option<String>,
    #[serde(alias = "password")]
    client_secret: Option<String>,
    #[serde(alias = "tenant")]
    tenant_id: Option<String>,
    #[serde(alias = "clientCertificate")]
    file_with_cert_and_private_key: Option<String>,
    subscription_id: Option<String>,
    resource_manager_endpoint_url: Option<String>,
}

pub fn import(source: &Source) -> Result<Imported> {
    let principal: Principal = source.json()?;
    let mut imported = Imported::default();
    imported.set("clientID", principal.client_id.context("it has neither appId nor clientId")?);
    imported.set("tenantID", principal.tenant_id.context("it has neither tenant nor tenantId")?);
    let secret = match (principal.client_secret, principal.file_with_cert_and_private_key) {
        (Some(secret), _) => secret,
        (None, Some(path)) => imported.include(source, "fileWithCertAndPrivateKey", &path)?,
        (None, None) => bail!("it has neither password nor clientSecret: `az ad sp credential reset` makes a new one"),
    };
    imported.set("clientSecret", secret);
    let environment = principal.resource_manager_endpoint_url.as_deref().map(environment).transpose()?;
    let subscription_id = principal.subscription_id;
    imported.endpoint.azure = Some(AzureEndpoint { subscription_id, environment, ..Default::default() });
    Ok(imported)
}

fn environment(resource_manager: &str) -> Result<String> {
    Ok(String::from(match resource_manager.trim_end_matches('/') {
        "https://management.azure.com" => "AzurePublicCloud",
        "https://management.chinacloudapi.cn" => "AzureChinaCloud",
        "https://management.usgovcloudapi.net" => "AzureUSGovernmentCloud",
        _ => bail!("its resourceManagerEndpointUrl is not that of Azure's public, China or US Government cloud"),
    }))
}
