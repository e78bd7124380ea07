//! What stands between this home and a night every night.

use crate::domain::config::Config;
use crate::error::Error;
use crate::queue::nights;
use crate::queue::trouble::warnings;
use crate::system::host::{Host, Service};
use crate::system::store::Home;

/// [`warnings`], and what the system says of the service.
pub fn problems(home: &Home, config: &Config) -> Vec<Error> {
    let mut found = warnings(home, config).unwrap_or_else(|error| vec![error]);
    if nights::are_scheduled(home) {
        let services = Service::current(home.root()).map(|own| Host::current().services(&own));
        let lost =
            Error::failed("the system no longer starts the daemon").hint("cq schedule install");
        match services {
            Ok(services) if services.iter().any(|service| service.is_loaded) => {}
            Ok(_) => found.push(lost),
            Err(error) => found.push(error),
        }
    }
    found
}
