-- Partition threadkeep's PostgreSQL tables by a hash of their owner. It copies them, in one transaction.
-- Stop the application, run this as the tables' owner, and then grant other roles their privileges again.
-- tk_owners, which has one small row for each user, stays whole.
do $$
declare
    parts constant integer := 16;
    t text;
    c text;
begin
    foreach t in array array[
        'tk_sessions', 'tk_entries', 'tk_texts', 'tk_terms', 'tk_summaries', 'tk_facts', 'tk_fact_sources',
        'tk_aliases', 'tk_quotes', 'tk_blobs', 'tk_jobs', 'tk_readings', 'tk_vectors'
    ] loop
        execute format('alter table %I rename to tk_old', t);
        execute format('create table %I (like tk_old including all) partition by hash (owner)', t);
        for n in 0..parts - 1 loop
            execute format('create table %I partition of %I for values with (modulus %s, remainder %s)',
                t || '_' || n, t, parts, n);
        end loop;
        for c in select attname from pg_attribute where attrelid = 'tk_old'::regclass and attnum > 0
            and attstattarget = 0 and not attisdropped
        loop
            execute format('alter table %I alter %I set statistics 0', t, c);
        end loop;
        execute format('insert into %I select * from tk_old', t);
        drop table tk_old;
    end loop;
end $$;
