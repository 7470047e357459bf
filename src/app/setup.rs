//! A config together with what the files that it names hold.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hyper::header::HeaderValue;
use rustls::ServerConfig;

use super::source::LastGood;
use crate::admin::Token;
use crate::config::{Config, MesosConfig, ProxyConfig, Report, TokenFile};
use crate::front::libprocess::{self, Credentials};
use crate::net::master::{Access, Client, basic_authorization};
use crate::net::peers::PeerAccess;
use crate::net::tls::{self, ReadFile};
use crate::policy::Place;
use crate::util::small_file::{self, Content};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Tls(#[from] tls::Error),
    #[error("{file}: cannot read the secret: {1}", file = .0.display())]
    Secret(PathBuf, String),
}

#[derive(Clone)]
pub(crate) struct Setup {
    pub config: Config,
    /// `None` if there is no config file.
    pub file: Option<PathBuf>,
    pub(super) digest: String,
    /// The files with their policy alone, for recordings.
    pub policy_files: Vec<(String, String)>,
    pub(super) last_good: Option<LastGood>,
    /// Why some files are not in force as they were saved.
    pub faults: Report,
    pub(super) warnings: Vec<String>,
    pub(super) tokens: Vec<Token>,
    pub access: Access,
    pub(super) drivers: Arc<libprocess::Settings>,
    pub(super) tls: Option<Arc<ServerConfig>>,
    pub(super) peers: PeerAccess,
}

impl Setup {
    /// Fails if any file that the config names cannot be used.
    pub(crate) fn load(config: Config) -> Result<Self, Error> {
        let read = &mut small_file::read;
        let mut setup = Self::without_tokens(config, read)?;
        let mut errors = Vec::new();
        setup.tokens = read_tokens(&setup.config.proxy, read, &mut errors);
        errors.into_iter().next().map_or(Ok(setup), Err)
    }

    /// A token that cannot be read keeps out its holder, and no framework.
    pub(super) fn start(config: Config, mut faults: Report, read: ReadFile<'_>) -> Result<Self, Report> {
        match Self::without_tokens(config, read) {
            Ok(setup) => Ok(Self { faults, ..setup }.with_secrets(read)),
            Err(error) => {
                faults.error(&Place::default(), error.to_string());
                Err(faults)
            }
        }
    }

    /// Reads the secrets and certificates anew. What cannot be read stays as it was, except that a token is
    /// refused, since emptying its file is a way to revoke it.
    pub(super) fn with_secrets(mut self, read: ReadFile<'_>) -> Self {
        let Config { proxy, mesos, .. } = &self.config;
        let mut errors = Vec::new();
        self.tokens = read_tokens(proxy, read, &mut errors);
        renew(&mut self.access, access(mesos, read), &mut errors);
        renew(&mut self.drivers, drivers(proxy, read), &mut errors);
        renew(&mut self.tls, tls::server(proxy, read).map_err(Error::from), &mut errors);
        renew(&mut self.peers, peers(&self.config, read), &mut errors);
        for error in errors {
            self.faults.error(&Place::default(), error.to_string());
        }
        self
    }

    fn without_tokens(config: Config, read: ReadFile<'_>) -> Result<Self, Error> {
        Ok(Self {
            file: None,
            digest: config.policy.digest(),
            policy_files: Vec::new(),
            last_good: None,
            faults: Report::default(),
            warnings: Vec::new(),
            tokens: Vec::new(),
            access: access(&config.mesos, read)?,
            drivers: drivers(&config.proxy, read)?,
            tls: tls::server(&config.proxy, read)?,
            peers: peers(&config, read)?,
            config,
        })
    }
}

fn renew<T>(part: &mut T, outcome: Result<T, Error>, errors: &mut Vec<Error>) {
    match outcome {
        Ok(new) => *part = new,
        Err(error) => errors.push(error),
    }
}

fn access(mesos: &MesosConfig, read: ReadFile<'_>) -> Result<Access, Error> {
    Ok(Access {
        masters: mesos.masters.clone(),
        tls: mesos.ca_file.is_some(),
        client: Client::new(tls::client(mesos, read)?),
        authorization: authorization(mesos, read)?,
    })
}

fn peers(config: &Config, read: ReadFile<'_>) -> Result<PeerAccess, Error> {
    Ok(PeerAccess { client: Client::new(tls::peer(config, read)?), tls: config.proxy.identity.is_some() })
}

fn drivers(proxy: &ProxyConfig, read: ReadFile<'_>) -> Result<Arc<libprocess::Settings>, Error> {
    let read_credentials = |file: &Path| {
        Credentials::parse(&secret_in(file, read(file))?).map_err(|cause| Error::Secret(file.into(), cause))
    };
    Ok(Arc::new(libprocess::Settings {
        advertise: proxy.advertise.clone(),
        networks: proxy.driver_networks.clone(),
        credentials: proxy.driver_credentials.as_deref().map(read_credentials).transpose()?,
        failover_floor: proxy.failover.floor,
    }))
}

/// One that cannot be used has an empty secret, which lets nobody in and keeps the port closed to strangers.
fn read_tokens(proxy: &ProxyConfig, read: ReadFile<'_>, errors: &mut Vec<Error>) -> Vec<Token> {
    let mut tokens = Vec::<Token>::new();
    for TokenFile { name, file, may } in proxy.all_tokens() {
        let unique = secret_in(&file, read(&file)).and_then(|secret| {
            match tokens.iter().find(|other| other.secret == secret.trim()) {
                Some(twin) => {
                    Err(Error::Secret(file, format!("it is the same as that of the token {:?}", twin.name)))
                }
                None => Ok(secret.trim().into()),
            }
        });
        let mut secret = String::new();
        renew(&mut secret, unique, errors);
        tokens.push(Token { name, secret, may });
    }
    tokens
}

fn authorization(mesos: &MesosConfig, read: ReadFile<'_>) -> Result<Option<HeaderValue>, Error> {
    let (Some(principal), Some(file)) = (&mesos.principal, &mesos.secret_file) else { return Ok(None) };
    Ok(basic_authorization(principal, &secret_in(file, read(file))?))
}

pub(crate) fn secret_in(file: &Path, content: Content) -> Result<String, Error> {
    let text = content.and_then(|bytes| String::from_utf8(bytes).map_err(|_| "it is not UTF-8".into()));
    let text = text.map_err(|cause| Error::Secret(file.into(), cause))?;
    match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
        blank if blank.trim().is_empty() => Err(Error::Secret(file.into(), "the file is empty".into())),
        secret => Ok(secret.into()),
    }
}
