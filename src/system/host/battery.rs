//! Whether the battery may run out during a night. A machine that cannot say has no warning.

use std::fs;

use super::Host;

const LOW: u8 = 30;

impl Host {
    /// The charge in percent, when it is low and falling.
    pub fn low_battery(&self) -> Option<u8> {
        let charge = match self.find("pmset") {
            Some(_) => self.discharging_by_pmset(),
            None => self.discharging_by_sysfs(),
        };
        charge.filter(|percent| *percent < LOW)
    }

    fn discharging_by_pmset(&self) -> Option<u8> {
        let report = self.run("pmset", &["-g", "batt"]).ok()?;
        let (before, _) = report.split_once("%; discharging")?;
        before.rsplit(char::is_whitespace).next()?.parse().ok()
    }

    /// The mean of the machine's own batteries; a wireless mouse's has the scope `Device`.
    fn discharging_by_sysfs(&self) -> Option<u8> {
        let mut charges: Vec<usize> = Vec::new();
        let mut is_discharging = false;
        for supply in fs::read_dir(self.root.join("sys/class/power_supply")).ok()?.flatten() {
            let read = |name: &str| fs::read_to_string(supply.path().join(name)).ok();
            let is = |name: &str, word: &str| read(name).is_some_and(|text| text.trim() == word);
            if is("type", "Battery") && !is("scope", "Device") {
                charges.extend(read("capacity").and_then(|text| text.trim().parse::<usize>().ok()));
                is_discharging |= is("status", "Discharging");
            }
        }
        let mean = charges.iter().sum::<usize>().checked_div(charges.len())?;
        u8::try_from(mean).ok().filter(|_| is_discharging)
    }
}
