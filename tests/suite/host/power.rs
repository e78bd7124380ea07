//! The awake guard, the battery and wakes.

use std::io::Read;
use std::process::{Command, Stdio};

use cq::domain::power::{Awake, Wake};
use cq::error::Result;
use cq::system::host::Host;

use super::{Machine, at, eventually};

const ALARM: &str = "sys/class/rtc/rtc0/wakealarm";

#[test]
fn the_machine_is_awake_until_the_guard_is_dropped() {
    for program in ["caffeinate", "systemd-inhibit"] {
        let machine = Machine::with(&[program]);
        machine.write("run/systemd/system/booted", "");
        let guard = machine.host.stay_awake(Awake::Auto).unwrap().unwrap();
        eventually(|| machine.read("bin/awake") == "held\n");
        assert_eq!(guard.problem(), None);
        drop(guard);
        eventually(|| machine.read("bin/awake") == "released\n");
    }
}

/// Runs itself as a second process, which takes the guard and is killed.
#[test]
fn the_guard_is_released_when_its_holder_is_killed() {
    if let Some(programs) = std::env::var_os("GUARD_HOLDER_PATH") {
        let host = Host { programs, ..Host::current() };
        let _guard = host.stay_awake(Awake::Caffeinate).unwrap();
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }
    let machine = Machine::with(&["caffeinate"]);
    let mut holder = Command::new(std::env::current_exe().unwrap())
        .arg("the_guard_is_released_when_its_holder_is_killed")
        .env("GUARD_HOLDER_PATH", &machine.host.programs)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    eventually(|| machine.read("bin/awake") == "held\n");
    holder.kill().unwrap();
    holder.wait().unwrap();
    eventually(|| machine.read("bin/awake") == "released\n");
}

#[test]
fn a_guard_that_cannot_hold_says_why() {
    let machine = Machine::with(&["systemd-inhibit"]);
    assert!(machine.host.stay_awake(Awake::Auto).unwrap().is_none(), "systemd is not running");
    let missing = machine.host.stay_awake(Awake::Caffeinate).unwrap_err();
    assert_eq!(missing.message, "`caffeinate` is not on the PATH");
    machine.write("bin/systemd-inhibit.refuses", "Access denied\n");
    let guard = machine.host.stay_awake(Awake::SystemdInhibit).unwrap().unwrap();
    eventually(|| guard.problem().is_some());
    assert_eq!(
        guard.problem().unwrap(),
        "`systemd-inhibit` is not keeping the machine awake: Access denied"
    );
}

#[test]
fn only_a_low_and_falling_battery_is_reported() {
    let (mac, linux) = (Machine::with(&["pmset"]), Machine::with(&[]));
    assert_eq!(linux.host.low_battery(), None);
    let supply = |name: &str, file: &str, text: &str| {
        linux.write(&format!("sys/class/power_supply/{name}/{file}"), format!("{text}\n"));
    };
    for (file, text) in
        [("type", "Battery"), ("scope", "Device"), ("capacity", "1"), ("status", "Discharging")]
    {
        supply("mouse", file, text);
    }
    supply("BAT0", "type", "Battery");
    for (percent, state, low) in
        [(12, "Discharging", Some(12)), (83, "Discharging", None), (12, "Charging", None)]
    {
        let line = format!("{percent}%; {}; (no estimate) present: true", state.to_lowercase());
        mac.write(
            "bin/battery",
            format!("Now drawing from 'Battery Power'\n -InternalBattery-0 (id=1)\t{line}\n"),
        );
        supply("BAT0", "capacity", &percent.to_string());
        supply("BAT0", "status", state);
        assert_eq!((mac.host.low_battery(), linux.host.low_battery()), (low, low));
    }
}

fn sync(machine: &Machine, how: Wake, wanted: &[&str]) -> Result<()> {
    let wanted: Vec<_> = wanted.iter().map(|time| at(time)).collect();
    machine.host.sync_wakes(how, &wanted, at("2027-01-14T12:00"), &machine.path("state/wakes.json"))
}

#[test]
fn pmset_events_follow_what_is_wanted_and_others_are_left_alone() {
    let machine = Machine::with(&["pmset", "sudo"]);
    let others = "wake at 01/15/2027 01:58:00 by 'backup' User visible: true\nwake at 01/20/2027 09:00:00 by 'cq'\n";
    machine.write("bin/events", others);
    let wanted = ["2027-01-15T00:58", "2027-01-16T00:58", "2027-01-01T00:00"];
    sync(&machine, Wake::Auto, &wanted).unwrap();
    assert_eq!(
        machine.calls("pmset"),
        ["-g sched", "schedule wake 01/15/27 01:58:00 cq", "schedule wake 01/16/27 01:58:00 cq"]
    );
    sync(&machine, Wake::Auto, &wanted).unwrap();
    assert_eq!(machine.calls("pmset"), ["-g sched"]);
    sync(&machine, Wake::Pmset, &wanted[1..]).unwrap();
    assert_eq!(
        machine.read("bin/events"),
        format!("{others}wake at 01/16/2027 01:58:00 by 'cq'\n")
    );
    sync(&machine, Wake::Off, &wanted).unwrap();
    assert_eq!(machine.read("bin/events"), others);
    machine.calls("pmset");
    sync(&machine, Wake::Auto, &[]).unwrap();
    assert_eq!(machine.read("bin/calls"), "");
}

#[test]
fn a_refused_wake_gives_the_sudoers_line_and_works_once_it_is_added() {
    let machine = Machine::with(&["pmset", "sudo"]);
    machine.write("bin/sudo.refuses", "sudo: a password is required\n");
    let error = sync(&machine, Wake::Auto, &["2027-01-15T00:58"]).unwrap_err();
    assert_eq!(error.message, "cannot change a wake with `pmset`: sudo: a password is required");
    let pmset = machine.path("bin/pmset").display().to_string();
    let event = r"wake [0-9][0-9]/[0-9][0-9]/[0-9][0-9] [0-9][0-9]\:[0-9][0-9]\:[0-9][0-9] cq";
    let line = format!(
        "alice ALL=(root) NOPASSWD: {pmset} schedule {event}, {pmset} schedule cancel {event}"
    );
    assert!(error.hint.unwrap().ends_with(&line));
    std::fs::remove_file(machine.path("bin/sudo.refuses")).unwrap();
    sync(&machine, Wake::Auto, &["2027-01-15T00:58"]).unwrap();
    assert_eq!(machine.read("bin/events"), "wake at 01/15/2027 01:58:00 by 'cq'\n");
}

fn laptop() -> Machine {
    let machine = Machine::with(&["rtcwake", "sudo"]);
    machine.write("sys/power/state", "freeze mem\n");
    machine.write(ALARM, "");
    machine
}

#[test]
fn the_one_alarm_holds_the_earliest_wake() {
    let machine = laptop();
    let wanted = ["2027-01-16T00:58", "2027-01-15T00:58"];
    for wanted in [&wanted[..], &wanted[..], &wanted[..1], &[], &[]] {
        sync(&machine, Wake::Auto, wanted).unwrap();
    }
    let [later, sooner] = wanted.map(|time| format!("-m no -t {}", at(time).timestamp()));
    assert_eq!(machine.calls("rtcwake"), [&sooner, &later, "-m disable"]);
}

#[test]
fn the_alarm_of_another_program_is_never_changed() {
    let machine = laptop();
    sync(&machine, Wake::Auto, &["2027-01-15T00:58"]).unwrap();
    machine.write(ALARM, at("2027-01-15T05:00").timestamp().to_string());
    machine.calls("rtcwake");
    let error = sync(&machine, Wake::Auto, &["2027-01-15T00:58"]).unwrap_err();
    assert_eq!(
        error.message,
        "another program has set this machine's only wake alarm, for tomorrow 06:00"
    );
    sync(&machine, Wake::Off, &[]).unwrap();
    sync(&machine, Wake::Auto, &["2027-01-16T00:58"]).unwrap();
    assert_eq!(machine.read("bin/calls"), "");
}

#[test]
fn auto_does_nothing_on_a_machine_that_cannot_be_woken() {
    let machine = Machine::with(&["rtcwake", "sudo"]);
    sync(&machine, Wake::Auto, &["2027-01-15T00:58"]).unwrap();
    assert_eq!(
        (machine.read("bin/calls"), machine.host.sudoers_line(Wake::Auto)),
        (String::new(), None)
    );
    let error = sync(&machine, Wake::Rtcwake, &["2027-01-15T00:58"]).unwrap_err();
    assert!(error.message.starts_with("this machine has no wake alarm"));
}
