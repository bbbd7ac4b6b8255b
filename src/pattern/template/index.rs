//! Finds the few templates that could match a path, among any number of them.

use smallvec::SmallVec;

use super::PathTemplate;
use crate::pattern::narrow::Narrower;
use crate::pattern::pages::PageSet;
use crate::pattern::query::{Parameter, Query};

#[derive(Debug, Default)]
pub(crate) struct TemplateIndex {
    /// Those with no variable, by their path without a final slash.
    fixed: PageSet,
    /// The positions of the others, and what narrows them.
    variable: Vec<u32>,
    narrower: Narrower,
}

impl TemplateIndex {
    /// Takes each template with the sorted parameters that a query must have for it.
    pub(crate) fn new<'a>(
        templates: impl Iterator<Item = (&'a PathTemplate, &'a [Parameter<'a>])>,
    ) -> Self {
        let (mut index, mut literals) = (Self::default(), Vec::new());
        for ((template, needed), position) in templates.zip(0..) {
            let path = &template.literals[0];
            let path = path.strip_suffix(b"/").unwrap_or(path);
            // One that does not fit is still found, only more slowly.
            if !template.variables.is_empty() || index.fixed.insert(path, needed, position).is_err()
            {
                index.variable.push(position);
                literals.push(template.literals.iter().map(Vec::as_slice).collect());
            }
        }
        Self { narrower: Narrower::new(&literals), ..index }
    }

    /// Their positions, in order.
    pub(crate) fn candidates(&self, path: &[u8], query: &Query<'_>) -> SmallVec<[usize; 8]> {
        let mut found = SmallVec::new();
        self.fixed
            .matches(path.strip_suffix(b"/").unwrap_or(path), query, |at| found.push(at as usize));
        self.narrower.candidates(path, |at| found.push(self.variable[at] as usize));
        found.sort_unstable();
        found
    }
}
