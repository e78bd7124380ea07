//! Tasks as they stand now. A finished one is shown by its standing, whichever folder its file is in.

use crate::changes::standing::Standings;
use crate::domain::config::Config;
use crate::domain::schedule::Link;
use crate::domain::task::State;
use crate::domain::view::TaskView;
use crate::error::Result;
use crate::queue::board::{self, Board};
use crate::queue::overview::{self, Overview};
use crate::system::store::{Home, QueueFile};

/// The queue, and why each of its tasks waits.
pub fn overview(home: &Home, config: &Config) -> Result<Overview> {
    let (mut board, mut standings) = (Board::read(home, config)?, Standings::new(home, config));
    let needs = board.candidates.iter_mut().filter_map(|candidate| candidate.needs.as_mut().ok());
    for link in needs.flat_map(|needs| needs.after.iter_mut().chain(&mut needs.inputs)) {
        if let Link::Found { id, state, outcome } = link
            && state.is_finished()
            && let Some(parent) = standings.by_id(id)?.filter(|parent| parent.found.state != *state)
        {
            (*state, *outcome) = (parent.found.state, parent.view().outcome);
        }
    }
    Overview::of(home, config, board)
}

pub fn one(home: &Home, config: &Config, file: &QueueFile) -> Result<TaskView> {
    if file.state.is_finished() {
        return Ok(Standings::new(home, config).of(file)?.view());
    }
    let queue = (file.state == State::Todo).then(|| overview(home, config)).transpose()?;
    let mut waits = queue.iter().flat_map(|queue| &queue.decision.waits);
    let waiting = waits.find(|(id, _)| *id == file.id).map(|(_, waiting)| waiting);
    Ok(overview::view(&board::load(home, config, file)?, waiting))
}

/// The tasks whose files are in these finished folders, by id.
pub fn finished(standings: &mut Standings<'_>, folders: &[State]) -> Result<Vec<TaskView>> {
    let mut tasks = Vec::new();
    for folder in folders {
        tasks.extend(standings.in_folder(*folder)?.iter().map(|task| task.view()));
    }
    tasks.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(tasks)
}
