//! What `header` entries and a platform's `_headers` do to a response.

use http::header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use smallvec::SmallVec;

use crate::message::fields::{self, FieldEdit, Subject};
use crate::policy::decision::Decision;
use crate::policy::rule::TagRule;

impl Decision {
    pub(super) fn set_headers(&self, status: StatusCode, fields: &mut HeaderMap) {
        if self.rules.others.is_empty() && self.platform_edits.is_empty() {
            return;
        }
        let is_unchanged = status == StatusCode::NOT_MODIFIED;
        let subject = Subject {
            is_own_content: (status.is_success() || is_unchanged) && !self.is_stand_in,
            is_private: fields::is_private(fields),
        };
        let is_type_unknown = is_unchanged || self.is_untyped_part(status, fields);
        let (typed, untyped): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) = self
            .rules
            .others
            .iter()
            .map(|rule| &**rule)
            .partition(|rule| !rule.effect.types.is_empty());
        if !typed.is_empty() {
            // `types` sees the type that an entry sets.
            self.edits_of(&untyped)
                .filter(|edit| edit.name == CONTENT_TYPE)
                .for_each(|edit| edit.apply(subject, fields));
        }
        let rules = self.header_rules(status, fields);
        for is_late in [false, true] {
            self.edits_of(&rules)
                .filter(|edit| edit.is_about_caching() == is_late)
                .for_each(|edit| edit.apply(subject, fields));
        }
        // A cache replaces its stored field with this one (RFC 9111 3.2), so it is right or absent.
        for edit in typed.iter().filter(|_| is_type_unknown).flat_map(|rule| &rule.effect.fields) {
            fields.remove(&edit.name);
        }
    }

    /// The `header` entries that hold for a response.
    pub(crate) fn header_rules(
        &self,
        status: StatusCode,
        fields: &HeaderMap,
    ) -> SmallVec<[&TagRule; 4]> {
        let rules =
            || self.rules.others.iter().map(|rule| &**rule).filter(|rule| rule.gone.is_none());
        let media = rules()
            .any(|rule| !rule.effect.types.is_empty())
            .then(|| self.media(status, fields))
            .flatten();
        rules().filter(|rule| rule.effect.applies_to(media.as_ref())).collect()
    }

    /// Their edits and the platform's, in the order in which they are made.
    pub(crate) fn header_edits(&self, status: StatusCode, fields: &HeaderMap) -> Vec<&FieldEdit> {
        self.edits_of(&self.header_rules(status, fields)).collect()
    }

    /// Whether a file must go out as it is: it is said to be packed already, or is `no-transform`.
    pub(crate) fn forbids_packing(&self, content_type: Option<&HeaderValue>) -> bool {
        self.has_edit(content_type, |edit| match edit.name {
            CONTENT_ENCODING => true,
            CACHE_CONTROL => fields::forbids_transforming(&edit.values),
            _ => false,
        })
    }

    /// Whether a response will be made `private` or `no-store`.
    #[cfg(feature = "cli")]
    pub(crate) fn forbids_sharing(&self, content_type: Option<&HeaderValue>) -> bool {
        self.has_edit(content_type, |edit| {
            edit.name == CACHE_CONTROL && fields::forbids_sharing(&edit.values)
        })
    }

    /// Whether any edit of a 200 of this type is `such`.
    fn has_edit(&self, content_type: Option<&HeaderValue>, such: fn(&FieldEdit) -> bool) -> bool {
        if self.rules.others.is_empty() && self.platform_edits.is_empty() {
            return false;
        }
        let is_typed = self.rules.others.iter().any(|rule| !rule.effect.types.is_empty());
        let content_type = content_type.filter(|_| is_typed);
        let fields = content_type.map(|it| (CONTENT_TYPE, it.clone())).into_iter().collect();
        self.edits_of(&self.header_rules(StatusCode::OK, &fields)).any(such)
    }

    fn edits_of<'a>(&'a self, rules: &[&'a TagRule]) -> impl Iterator<Item = &'a FieldEdit> {
        self.platform_edits
            .iter()
            .map(|(edit, _)| edit)
            .chain(rules.iter().flat_map(|rule| &rule.effect.fields))
    }
}
