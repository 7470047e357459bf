//! A config together with what the files that it names hold.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hyper::header::HeaderValue;
use rustls::ServerConfig;

use crate::admin::Token;
use crate::front::libprocess::{self, Credentials};
use crate::master::{Access, Client, basic_authorization};
use crate::policy::{Config, MesosConfig, ProxyConfig, TokenFile};
use crate::tls;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Tls(#[from] tls::Error),
    #[error("{file}: cannot read the secret: {1}", file = .0.display())]
    Secret(PathBuf, String),
}

pub(crate) struct Setup {
    pub config: Config,
    /// `None` if there is no config file.
    pub(super) file: Option<PathBuf>,
    pub(super) digest: String,
    /// The files with their policy alone, for recordings.
    pub policy_files: Vec<(String, String)>,
    pub(super) tokens: Vec<Token>,
    pub access: Access,
    pub(super) drivers: Arc<libprocess::Settings>,
    pub(super) tls: Option<Arc<ServerConfig>>,
}

impl Setup {
    pub(crate) fn load(config: Config) -> Result<Self, Error> {
        let mesos = &config.mesos;
        let access = Access {
            masters: mesos.masters.clone(),
            tls: mesos.ca_file.is_some(),
            client: Client::new(tls::client(mesos)?),
            authorization: authorization(mesos)?,
        };
        let drivers = libprocess::Settings {
            advertise: config.proxy.advertise.clone(),
            networks: config.proxy.driver_networks.clone(),
            credentials: config.proxy.driver_credentials.as_deref().map(read_credentials).transpose()?,
        };
        Ok(Self {
            file: None,
            policy_files: Vec::new(),
            digest: config.policy.digest(),
            tokens: read_tokens(&config.proxy)?,
            access,
            drivers: drivers.into(),
            tls: tls::server(&config.proxy)?,
            config,
        })
    }
}

/// The files that [`Setup::load`] reads.
pub(super) fn files_of(Config { proxy, mesos, .. }: &Config) -> Vec<PathBuf> {
    let identities = [&proxy.identity, &mesos.identity].into_iter().flatten();
    let others = [
        &proxy.admin_token_file,
        &proxy.client_ca_file,
        &proxy.driver_credentials,
        &mesos.ca_file,
        &mesos.secret_file,
    ]
    .into_iter()
    .flatten();
    identities
        .flat_map(|identity| [&identity.cert_file, &identity.key_file])
        .chain(others)
        .chain(proxy.tokens.iter().map(|token| &token.file))
        .cloned()
        .collect()
}

fn read_tokens(proxy: &ProxyConfig) -> Result<Vec<Token>, Error> {
    let mut tokens = Vec::<Token>::new();
    for TokenFile { name, file, may } in proxy.all_tokens() {
        let secret = read_secret(&file)?.trim().to_owned();
        if let Some(twin) = tokens.iter().find(|other| other.secret == secret) {
            return Err(Error::Secret(file, format!("it is the same as that of the token {:?}", twin.name)));
        }
        tokens.push(Token { name, secret, may });
    }
    Ok(tokens)
}

fn authorization(mesos: &MesosConfig) -> Result<Option<HeaderValue>, Error> {
    let (Some(principal), Some(file)) = (&mesos.principal, &mesos.secret_file) else { return Ok(None) };
    Ok(basic_authorization(principal, &read_secret(file)?))
}

fn read_credentials(file: &Path) -> Result<Credentials, Error> {
    Credentials::parse(&read_secret(file)?).map_err(|cause| Error::Secret(file.into(), cause))
}

pub(crate) fn read_secret(file: &Path) -> Result<String, Error> {
    let text = fs::read_to_string(file).map_err(|error| Error::Secret(file.into(), error.to_string()))?;
    match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
        blank if blank.trim().is_empty() => Err(Error::Secret(file.into(), "the file is empty".into())),
        secret => Ok(secret.into()),
    }
}
