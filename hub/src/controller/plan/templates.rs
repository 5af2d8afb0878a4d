//! Which ClusterTemplate an order means, and whether a template is sound.

use nave_crds::{
    ClusterTemplate,
    cloud::Provider,
    template::{ClusterTemplateSpec, is_alias},
};
use nave_link::tls::sha256;
use serde_json::json;

use super::{Obstacle, grants, parameters, some_of};
use crate::controller::world::{Snapshot, Topic, Watched};

pub const NOT_FOUND: &str = "TemplateNotFound";

/// The template of that name, or else the only one with that alias, among those that this tenant is granted.
pub fn resolve<'a>(
    id: &str,
    namespace: &str,
    tenant: Option<&str>,
    view: &Snapshot<'a>,
) -> Result<&'a ClusterTemplate, Obstacle> {
    let all = view.members(Topic::Templates).filter_map(|entry| ClusterTemplate::within(&entry.body));
    let meant = all.filter(|it| it.key().name == id || is_alias(&it.spec.aliases, id));
    let (granted, others): (Vec<_>, Vec<_>) =
        meant.partition(|it| grants::allows(namespace, tenant, |grant| grant.templates.contains(&it.key().name), view));
    match (granted.iter().find(|it| it.key().name == id), &granted[..]) {
        (Some(template), _) | (None, [template]) => Ok(template),
        (None, []) if others.is_empty() => Err(Obstacle::waiting(
            NOT_FOUND,
            format!("no ClusterTemplate has the name or alias {id}: `nave template list` shows yours"),
        )),
        (None, []) => Err(Obstacle::stalled(
            "TemplateNotGranted",
            format!("no AccessGrant gives the template {id} to this tenant of {namespace}: ask a platform lead"),
        )),
        (None, several) => {
            let names = some_of(several.iter().map(|it| it.key().name), 5, ", ").unwrap_or_default();
            Err(Obstacle::stalled("TemplateAmbiguous", format!("{names} all have the alias {id}: order one by name")))
        }
    }
}

/// Changes with what the template builds, and not with how it is described or found.
pub fn revision(spec: &ClusterTemplateSpec) -> String {
    let mut spec = ClusterTemplateSpec { description: None, aliases: Vec::new(), ..spec.clone() };
    spec.parameters.iter_mut().for_each(|parameter| parameter.description = None);
    let mut content = json!(spec);
    content.sort_all_objects();
    sha256(content.to_string().as_bytes())[..12].to_owned()
}

/// HyperShift's name for it.
pub fn platform(spec: &ClusterTemplateSpec) -> Option<&str> {
    spec.hosted_cluster.as_ref()?.spec.get("platform")?["type"].as_str()
}

/// What the CRD's own rules cannot see.
pub fn check(spec: &ClusterTemplateSpec) -> Result<(), String> {
    for parameter in &spec.parameters {
        if let Some(default) = &parameter.default {
            parameters::check(parameter, default).map_err(|fault| format!("the default of {fault}"))?;
        }
        let (name, place) = (&parameter.name, parameters::place(parameter));
        let has_place = matches!(place, "pullSecret" | "sshPublicKey")
            || (["spec.", "nodePool."].iter().any(|part| place.starts_with(part))
                && !matches!(place, "spec.platform" | "spec.platform.type"));
        if spec.hosted_cluster.is_some() && !has_place {
            return Err(format!(
                "the path of {name} must be pullSecret, sshPublicKey, or under spec or nodePool and not the platform's type"
            ));
        }
    }
    match (&spec.hosted_cluster, platform(spec), spec.provider) {
        (Some(_), None, _) => Err("hostedCluster.spec.platform.type must name a platform".into()),
        (_, Some("OpenStack"), provider) if provider != Some(Provider::Openstack) => {
            Err("the platform OpenStack needs `provider: openstack`".into())
        }
        (Some(_), _, Some(Provider::Vsphere)) if spec.cloud.as_ref().is_none_or(|site| site.vsphere.is_none()) => {
            Err("cloud.vsphere.datacenters must say where the nodes are, which no object of HyperShift does".into())
        }
        _ => Ok(()),
    }
}
